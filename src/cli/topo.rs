//! `simgoal topo`.

use std::path::PathBuf;

use super::machine::TopoChanges;
use super::options::OptionArgs;
use super::reply::{Context, Printed, Reply, write_or_keep};
use crate::collective::RingOptions;
use crate::report::plot::PlotFile;
use crate::report::topology::draw;
use crate::report::{self, Format};
use crate::study::{self, TopoImportRequest, TopoShowRequest};
use crate::{Result, Topology};

#[derive(clap::Args, Debug)]
pub(super) struct TopoArgs {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand, Debug)]
enum Command {
    /// List the presets
    List {
        /// How to print the list
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Format,
    },
    /// Show a topology's links, the paths between its GPUs and its rings
    Show(ShowArgs),
    /// Make a topology file from what other tools print about a node or a network
    Import(ImportArgs),
}

#[derive(clap::Args, Debug)]
struct ShowArgs {
    /// A topology file or a preset
    topo: PathBuf,
    #[command(flatten)]
    changes: TopoChanges,
    /// Place this many ranks [default: one on each GPU]
    #[arg(long, value_name = "N")]
    ranks: Option<u32>,
    #[command(flatten)]
    rings: OptionArgs<RingOptions>,
    /// Draw the machine, as SVG or PNG
    #[arg(long, value_name = "FILE")]
    plot: Option<PlotFile>,
    /// Print the topology's file, with what --set changed, to copy and edit
    #[arg(long, conflicts_with_all = ["format", "plot", "rings", "ranks", "nodes", "ranks-per-node", "placement", "rank-is"])]
    toml: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

#[derive(clap::Args, Debug)]
struct ImportArgs {
    /// A node: NCCL's topology XML, `nvidia-smi topo -m` or `rocm-smi --showtopo`. Or a network:
    /// Slurm's topology.conf, `ibnetdiscover` or LogGOPSim's dot file
    file: PathBuf,
    /// Take what the file lacks from this preset; a network's nodes may also come from a topology
    /// file [default: the preset that matches its GPUs]
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
    /// For topology.conf: what a leaf switch takes in over what its uplinks carry, as 2 or 2:1
    #[arg(long, value_name = "RATIO", value_parser = ratio)]
    oversubscription: Option<f64>,
    /// The file to write [default: standard output]
    #[arg(long, value_name = "FILE.toml")]
    out: Option<PathBuf>,
}

fn ratio(text: &str) -> Result<f64, std::num::ParseFloatError> {
    let (above, below) = text.split_once(':').unwrap_or((text, "1"));
    Ok(above.parse::<f64>()? / below.parse::<f64>()?)
}

pub(super) fn run(args: &TopoArgs, context: &Context) -> Result<Reply> {
    match &args.command {
        Command::List { format } => Ok(Reply::new(Vec::new(), study::topo_list()?, *format)),
        Command::Show(args) => show(args, context),
        Command::Import(args) => import(args, context),
    }
}

fn show(args: &ShowArgs, context: &Context) -> Result<Reply> {
    let topology = args.changes.apply(Topology::open(&args.topo, &context.limits)?)?;
    if args.toml {
        return Ok(
            Reply { printed: Printed::Text(topology.to_toml()), ..Reply::default() }.on(topology)
        );
    }
    // A picture needs links, so a flat machine is refused by asking for its ranks.
    let ranks = match (args.ranks, &args.plot) {
        (None, Some(_)) => Some(topology.default_ranks()?),
        (ranks, _) => ranks,
    };
    let rings = args.rings.rings.clone();
    let request = TopoShowRequest { topology, ranks, rings, limits: context.limits };
    let answer = study::topo_show(&request)?;
    Ok(Reply {
        plot: args.plot.clone().and_then(|file| Some((file, draw(answer.fabric.as_ref()?)))),
        ..Reply::new(answer.warnings.clone(), answer, args.format).on(request.topology)
    })
}

fn import(args: &ImportArgs, context: &Context) -> Result<Reply> {
    let (file, preset) = (args.file.clone(), args.preset.clone());
    let (oversubscription, limits) = (args.oversubscription, context.limits);
    let answer = study::topo_import(&TopoImportRequest { file, preset, oversubscription, limits })?;
    let gpus = report::counted(answer.gpus.into(), "GPU");
    let note = |out: &PathBuf| format!("wrote {}: {gpus}, {}", out.display(), answer.description);
    let file = write_or_keep(args.out.as_deref().unwrap_or("-".as_ref()), answer.toml.clone())?;
    Ok(Reply {
        printed: file.unwrap_or_default(),
        notes: args.out.iter().map(note).collect(),
        warnings: answer.warnings,
        ..Reply::default().on(answer.topology)
    })
}
