//! `simgoal tune`.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use super::measured::LogFlags;
use super::reply::{Context, Printed, Reply, write_or_keep};
use crate::base::options::Options;
use crate::collective::{CollectiveOptions, Datatype, Launch};
use crate::machine::TopologyOptions;
use crate::report::Format;
use crate::study::{self, MeasuredFiles, TuneRequest, TunerPlugin};
use crate::{Result, Topology};

#[derive(clap::Args, Debug)]
pub(super) struct TuneArgs {
    /// Where to write the tuner's file; - for standard output
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// What will read the file [default: nccl or rccl, by the machine]
    #[arg(long, value_enum, ignore_case = true)]
    plugin: Option<TunerPlugin>,
    /// Runs with NCCL_ALGO or NCCL_PROTO set, and best also without: logs, or a measurement CSV
    #[arg(long, value_name = "FILE", num_args = 1..)]
    measured: Vec<PathBuf>,
    #[command(flatten)]
    logs: LogFlags,
    /// Who enqueues the calls: process, thread or graph [default: process]
    #[arg(long, value_name = "MODE")]
    launch: Option<Launch>,
    /// The type of the elements, as nccl-tests names it [default: float]
    #[arg(long, value_name = "TYPE")]
    datatype: Option<Datatype>,
    /// How to print the gains
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// A topology file, best a calibrated one, or a preset such as h100
    #[arg(long, value_name = "TOPO", help_heading = "Machine")]
    topo: PathBuf,
    /// The node counts to tune for, as in 1,2,4 [default: those of the runs, or else one]
    #[arg(long, value_name = "N,...", value_delimiter = ',', help_heading = "Machine")]
    nodes: Vec<NonZeroU32>,
    /// Put this many ranks on a node [default: one on each GPU]
    #[arg(long, value_name = "N", help_heading = "Machine")]
    ranks_per_node: Option<NonZeroU32>,
    /// Change a value of the topology, as in network.bandwidth=800Gb/s
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Machine")]
    set: Vec<String>,
}

impl TuneArgs {
    fn topology(&self) -> Result<Topology> {
        let mut machine = TopologyOptions::default();
        machine.set_text("topo", self.topo.as_os_str())?;
        self.set.iter().try_for_each(|setting| machine.set_text("set", setting.as_ref()))?;
        let ranks_per_node = self.ranks_per_node.map(|ranks| ranks.to_string());
        ranks_per_node.iter().try_for_each(|it| machine.set_text("ranks-per-node", it.as_ref()))?;
        machine.topology()
    }

    fn measured(&self) -> MeasuredFiles {
        let &Self { launch, datatype, .. } = self;
        self.logs
            .files(&self.measured, CollectiveOptions { launch, datatype, ..Default::default() })
    }
}

pub(super) fn run(args: &TuneArgs, context: &Context) -> Result<Reply> {
    let mut request = TuneRequest {
        measured: args.measured(),
        plugin: args.plugin,
        limits: context.limits,
        progress: context.progress(),
        ..TuneRequest::new(args.topology()?, args.nodes.iter().map(|nodes| nodes.get()))
    };
    if args.out != Path::new("-") {
        request.path = std::path::absolute(&args.out).unwrap_or_else(|_| args.out.clone());
    }
    let answer = study::tune(&request)?;
    let file = write_or_keep(&args.out, answer.file())?;
    Ok(Reply {
        notes: if file.is_some() { answer.notes.clone() } else { Vec::new() },
        printed: file.unwrap_or(Printed::Answer(args.format)),
        ..Reply::new(answer.warnings.clone(), answer, args.format).on(request.topology)
    })
}
