//! Shapewise, written as its users would write it.
//!
//! Each module lists a family of workloads. A workload is a function of its name that loads the
//! inputs and calls [`worker::Job::time`] once for each formulation.

mod bert;
mod data;
mod fused;
mod gpt2;
mod loops;
mod narrow;
mod products;
mod programs;
mod records;
mod resnet;
mod tensors;
mod tiny;
mod training;

fn main() -> worker::Result<()> {
    #[cfg(feature = "simulation")]
    {
        use shapewise::engine::simulation::{begin_call, now, set_cores};
        worker::offer_simulation(worker::Simulation { set_cores, begin_call, now });
    }
    worker::serve(&[
        bert::WORKLOADS,
        data::WORKLOADS,
        fused::WORKLOADS,
        gpt2::WORKLOADS,
        loops::WORKLOADS,
        narrow::WORKLOADS,
        products::WORKLOADS,
        programs::WORKLOADS,
        records::WORKLOADS,
        resnet::WORKLOADS,
        tiny::WORKLOADS,
        training::WORKLOADS,
    ])
}
