//! Ballista's three kinds of process. A plan names its functions, so each must know them.

use crate::hub::Result;
use ballista::prelude::SessionContextExt;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::serde::protobuf::UpdateTaskStatusParams;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::utils::default_session_builder;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::{BallistaCluster, ClusterState};
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::start_server;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::ScalarUDF;
use datafusion::prelude::SessionContext;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

/// An executor that is silent for so long counts as dead. Ballista would wait three minutes.
const SILENT_SECONDS: u64 = 15;
const HEARTBEAT_SECONDS: u64 = 2;

pub async fn client(scheduler: SocketAddr) -> Result<SessionContext> {
    Ok(SessionContext::remote(&format!("df://{scheduler}")).await?)
}

pub async fn scheduler(address: SocketAddr, function: ScalarUDF) -> Result<()> {
    let function = Arc::new(function);
    let config = SchedulerConfig {
        bind_host: address.ip().to_string(),
        external_host: address.ip().to_string(),
        bind_port: address.port(),
        executor_timeout_seconds: SILENT_SECONDS,
        expire_dead_executor_interval_seconds: HEARTBEAT_SECONDS,
        override_session_builder: Some(Arc::new(move |config| {
            let mut state = default_session_builder(config)?;
            state.register_udf(function.clone())?;
            Ok(state)
        })),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await?;
    tokio::spawn(offer_lost_tasks(address, cluster.cluster_state()));
    Ok(start_server(cluster, address, Arc::new(config)).await?)
}

/// Ballista hands out tasks only when a job arrives or an executor reports. The tasks of a dead executor
/// would wait for ever if the others were idle by then, so this sends empty reports in their names.
async fn offer_lost_tasks(scheduler: SocketAddr, cluster: Arc<dyn ClusterState>) {
    loop {
        tokio::time::sleep(Duration::from_secs(HEARTBEAT_SECONDS)).await;
        // Whatever fails here is tried again in the next round.
        let Ok(mut client) = SchedulerGrpcClient::connect(format!("http://{scheduler}")).await
        else {
            continue;
        };
        for executor in cluster.registered_executor_metadata().await {
            let report =
                UpdateTaskStatusParams { executor_id: executor.id, task_status: Vec::new() };
            let _ = client.update_task_status(report).await;
        }
    }
}

pub async fn executor(
    scheduler: SocketAddr,
    address: SocketAddr,
    function: ScalarUDF,
) -> Result<()> {
    let mut functions = BallistaFunctionRegistry::default();
    functions.scalar_functions.insert(function.name().into(), Arc::new(function));
    // It holds the rows that pass from one stage of a query to the next.
    let scratch = tempfile::tempdir()?;
    let config = ExecutorProcessConfig {
        bind_host: address.ip().to_string(),
        external_host: Some(address.ip().to_string()),
        port: address.port(),
        grpc_port: address.port().checked_add(1).ok_or("an executor needs two ports")?,
        scheduler_host: scheduler.ip().to_string(),
        scheduler_port: scheduler.port(),
        scheduler_connect_timeout_seconds: 30,
        // One call of the model uses every core.
        concurrent_tasks: 1,
        work_dir: Some(scratch.path().to_string_lossy().into()),
        executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
        override_function_registry: Some(Arc::new(functions)),
        ..ExecutorProcessConfig::default()
    };
    Ok(start_executor_process(Arc::new(config)).await?)
}
