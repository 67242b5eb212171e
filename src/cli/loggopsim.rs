//! LogGOPSim's own flags, so that its users' command lines work or say what to change.

use std::path::PathBuf;

use crate::base::files;
use crate::machine::import::loggopsim_network;
use crate::{Error, Limits, Result, Topology};

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum NetworkType {
    #[value(name = "LogGP")]
    LogGp,
    Simple,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "As in LogGOPSim")]
pub(super) struct LogGopSimArgs {
    /// The input, in place of INPUT
    #[arg(short = 'f', long, value_name = "FILE", conflicts_with_all = ["input", "pattern"])]
    pub(super) filename: Option<PathBuf>,
    /// Print no times of single ranks
    #[arg(short = 'b', long)]
    pub(super) batchmode: bool,
    #[arg(long, hide = true)]
    save_mem: bool,
    #[arg(short = 'V', long, hide = true)]
    vizfile: Option<PathBuf>,
    #[arg(short = 'v', long, hide = true)]
    verbose: bool,
    #[arg(long, hide = true)]
    progress: bool,
    /// `simple` shares the links of --network-file [default: simple with that file, else LogGP]
    #[arg(short = 'n', long, value_name = "TYPE", ignore_case = true)]
    network_type: Option<NetworkType>,
    /// A network and its routes, in LogGOPSim's dot format
    #[arg(long, value_name = "FILE.dot", conflicts_with = "topo")]
    pub(super) network_file: Option<PathBuf>,
    /// Write the depths of the match queues to PREFIX-rq-max.data and five more files
    #[arg(long, value_name = "PREFIX")]
    pub(super) qstat: Option<PathBuf>,
}

impl LogGopSimArgs {
    /// The machine that the network flags make of the one that the other flags describe, and
    /// the warnings.
    pub(super) fn network(
        &self,
        machine: Topology,
        limits: &Limits,
    ) -> Result<(Topology, Vec<String>)> {
        match (self.network_type, &self.network_file, machine.flat_parameters()) {
            (Some(NetworkType::Simple), None, _) => {
                Err(Error::refused("-n simple needs --network-file FILE.dot")
                    .hint("or leave it out, and name a machine with --topo"))
            }
            (Some(NetworkType::LogGp), _, None) => {
                Err(Error::refused("-n LogGP is the flat model, and does not go with --topo"))
            }
            (Some(NetworkType::LogGp), Some(_), _) => {
                Ok((machine, vec!["-n LogGP has no links, so --network-file is not read".into()]))
            }
            (_, Some(path), Some(parameters)) => {
                let text = files::read_text(path, limits)?;
                let imported = loggopsim_network(&files::name_of(path), &text, &parameters)?;
                Ok((imported.topology, imported.warnings))
            }
            _ => Ok((machine, Vec::new())),
        }
    }

    pub(super) fn refuse_replaced(&self) -> Result<()> {
        const TIMELINE: &str =
            "--plot FILE.svg draws a timeline, and --trace FILE.json writes one for Perfetto";
        let flags = [
            (self.save_mem, "--save-mem", "leave it out: a schedule is always held compactly"),
            (self.vizfile.is_some(), "--vizfile", TIMELINE),
            (self.verbose, "--verbose", "--trace FILE.json records every step"),
            (self.progress, "--progress", "leave it out: a long run shows a bar on a terminal"),
        ];
        flags.iter().find(|(given, ..)| *given).map_or(Ok(()), |(_, flag, instead)| {
            Err(Error::refused(format!("simgoal does not take LogGOPSim's {flag}")).hint(*instead))
        })
    }
}
