//! Embeds a Parquet table of text with MiniLM, in this process or on a Ballista cluster.
//!
//! `cargo run --release --example embed -- TEXTS.parquet EMBEDDINGS.parquet [--ballista HOST:PORT]`

#[path = "../../../examples/models/bert.rs"]
mod bert;
mod cluster;
#[allow(dead_code, reason = "this program has a `main` of its own")]
#[path = "../../../examples/models/hub.rs"]
mod hub;
#[path = "../../../examples/models/sentences.rs"]
mod sentences;

use clap::{Parser, Subcommand};
use datafusion::logical_expr::ScalarUDF;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::prelude::*;
use futures::TryStreamExt;
use sentences::Encoder;
use shapewise_datafusion::SqlFunction;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// `id` follows the function's own argument, so that an error names the row by it.
const QUERY: &str = "SELECT id, embed(text, id) AS embedding FROM texts ORDER BY id";

fn embed(model: String) -> ScalarUDF {
    let load = move || {
        // One write, since executors that share a terminal load at the same moment.
        let line = format!("process {} loads the model\n", std::process::id());
        eprint!("{line}");
        Encoder::load(&model)
    };
    let embed = |encoder: &Encoder, texts: Vec<String>| {
        encoder.embed(&Vec::from_iter(texts.iter().map(String::as_str)))
    };
    SqlFunction::with_model("embed", load, embed).batch_size(32).into()
}

/// Embeds the column `text` of a table, and writes the columns `id` and `embedding`.
#[derive(Parser)]
#[command(subcommand_negates_reqs = true)]
struct Options {
    /// A Parquet file, or a folder of them.
    #[arg(required = true)]
    texts: Option<String>,
    /// The Parquet file to write.
    #[arg(required = true)]
    embeddings: Option<PathBuf>,
    /// Run on the cluster that has this scheduler.
    #[arg(long, value_name = "HOST:PORT")]
    ballista: Option<SocketAddr>,
    /// A folder, or a name on Hugging Face.
    #[arg(long, global = true, default_value = sentences::MODEL)]
    model: String,
    #[command(subcommand)]
    node: Option<Node>,
}

#[derive(Subcommand)]
enum Node {
    /// Serve as a cluster's scheduler.
    Scheduler { address: SocketAddr },
    /// Serve as an executor, on the port of `address` and the next.
    Executor { scheduler: SocketAddr, address: SocketAddr },
}

/// Writes the rows as they arrive, and returns their number. A failure leaves an older file whole.
async fn write(rows: DataFrame, path: &Path) -> hub::Result<usize> {
    let folder = std::path::absolute(path)?.with_file_name("");
    let draft = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
    let (mut batches, mut count) = (rows.execute_stream().await?, 0);
    let mut writer = ArrowWriter::try_new(draft.as_file(), batches.schema(), None)?;
    while let Some(batch) = batches.try_next().await? {
        writer.write(&batch)?;
        count += batch.num_rows();
    }
    writer.into_inner()?.sync_all()?;
    draft.persist(path)?;
    Ok(count)
}

async fn run(options: Options) -> hub::Result<()> {
    let embed = embed(options.model);
    let context = match (options.node, options.ballista) {
        (Some(Node::Scheduler { address }), _) => return cluster::scheduler(address, embed).await,
        (Some(Node::Executor { scheduler, address }), _) => {
            return cluster::executor(scheduler, address, embed).await;
        }
        (None, Some(scheduler)) => cluster::client(scheduler).await?,
        (None, None) => SessionContext::new(),
    };
    let (texts, embeddings) = options.texts.zip(options.embeddings).expect("clap requires them");
    // DataFusion would read a path that does not exist as an empty table.
    let texts = std::fs::canonicalize(&texts).map_err(|error| format!("{texts}: {error}"))?;
    if std::fs::canonicalize(&embeddings).is_ok_and(|path| path.starts_with(&texts)) {
        return Err("the embeddings would replace the texts".into());
    }
    context.register_udf(embed);
    context
        .register_parquet("texts", texts.to_string_lossy(), ParquetReadOptions::default())
        .await?;
    let count = write(context.sql(QUERY).await?, &embeddings).await?;
    println!("wrote {count} rows to {}", embeddings.display());
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = run(Options::parse()).await.inspect_err(|error| eprintln!("error: {error}"));
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
