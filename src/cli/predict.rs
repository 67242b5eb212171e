//! `simgoal predict`.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use super::machine::TopoFlags;
use super::options::OptionArgs;
use super::page::PageArgs;
use super::reply::{Context, Reply};
use crate::base::options::unused_flags;
use crate::collective::{Collective, CollectiveOptions, Launch};
use crate::report::Format;
use crate::report::plot::PlotFile;
use crate::study::{self, PredictRequest, PredictSubject};
use crate::{Bytes, Error, Result, Split, Topology};

const MOST_SIZES: usize = 10_000;

#[derive(clap::Args, Debug)]
#[command(mut_arg("datatype", |datatype| datatype.short('d')))]
pub(super) struct PredictArgs {
    /// allreduce, allgather, reducescatter, alltoall, broadcast, reduce or sendrecv; or an MSCCL or
    /// MSCCL++ file
    #[arg(value_name = "COLLECTIVE|FILE")]
    subject: PathBuf,
    /// The number of ranks [default: every GPU of the nodes]
    #[arg(long, value_name = "N")]
    ranks: Option<u32>,
    /// The root of a broadcast or a reduction [default: 0]
    #[arg(short, long, value_name = "RANK")]
    root: Option<u32>,
    #[command(flatten)]
    options: OptionArgs<CollectiveOptions>,
    /// Groups that run at once, as in NCCL_TESTS_SPLIT: "MOD 8", "DIV 8", "AND 0x7" or "OR 0x7"
    #[arg(long, value_name = "RULE")]
    split: Option<Split>,
    /// Show every algorithm by size, with the winner, its margin and the crossovers
    #[arg(long, visible_alias = "all", conflicts_with = "algo")]
    all_algorithms: bool,
    /// Also give the bandwidth that no algorithm can beat, and the links that set it
    #[arg(long, conflicts_with = "split")]
    bound: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// Draw time and bus bandwidth by size, as SVG or PNG
    #[arg(long, value_name = "FILE")]
    plot: Option<PlotFile>,
    #[command(flatten)]
    page: PageArgs,
    #[command(flatten)]
    benchmark: BenchmarkFlags,
    #[command(flatten)]
    machine: TopoFlags,
}

/// So that a command line of nccl-tests can be pasted.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "As in nccl-tests")]
struct BenchmarkFlags {
    /// The first size [default: 8, or the smallest that a file is meant for]
    #[arg(short = 'b', long, value_name = "BYTES")]
    minbytes: Option<Bytes>,
    /// The largest size [default: 16G, or for a file its own limit or 1G]
    #[arg(short = 'e', long, value_name = "BYTES")]
    maxbytes: Option<Bytes>,
    /// The factor between sizes
    #[arg(short = 'f', long, value_name = "N", default_value_t = 2)]
    stepfactor: u64,
    /// The step between sizes, in place of a factor
    #[arg(short = 'i', long, value_name = "BYTES", conflicts_with = "stepfactor")]
    stepbytes: Option<Bytes>,
    /// The GPUs of each thread; above 1, that many on a node and --launch thread
    #[arg(short = 'g', long, value_name = "N")]
    ngpus: Option<NonZeroU32>,
    /// Above 0, the same as --launch graph
    #[arg(short = 'G', long, value_name = "N", alias = "hipgraph")]
    cudagraph: Option<u32>,
    #[arg(short = 'n', long, hide = true)]
    iters: Option<u64>,
    #[arg(short = 'w', long = "warmup_iters", hide = true)]
    warmup_iters: Option<u64>,
    #[arg(short = 'c', long, hide = true)]
    check: Option<u64>,
    #[arg(short = 'o', long, hide = true)]
    op: Option<String>,
}

impl BenchmarkFlags {
    fn sizes(&self, usual: RangeInclusive<Bytes>) -> Result<Vec<Bytes>> {
        let first = self.minbytes.unwrap_or(*usual.start());
        let last = self.maxbytes.unwrap_or(*usual.end());
        if first > last {
            return Err(Error::refused(format!(
                "the first size, {first}, is above the last, {last}"
            ))
            .hint("-b sets the first and -e the last"));
        }
        let next = |size: &u64| match self.stepbytes {
            Some(step) => size.checked_add(step.0),
            None => size.checked_mul(self.stepfactor).map(|next| next.max(1)),
        };
        let sizes =
            std::iter::successors(Some(first.0), |size| next(size).filter(|_| *size < last.0));
        let sizes: Vec<Bytes> =
            sizes.map(Bytes).take_while(|&size| size <= last).take(MOST_SIZES + 1).collect();
        if sizes.len() > MOST_SIZES {
            return Err(Error::refused(format!("that makes more than {MOST_SIZES} sizes"))
                .hint("use a factor -f of 2 or more, or a longer step -i"));
        }
        Ok(sizes)
    }

    fn gpus_per_thread(&self) -> Option<u32> {
        self.ngpus.map(u32::from).filter(|&gpus| gpus > 1)
    }

    fn launch(&self) -> Option<Launch> {
        let graph = self.cudagraph.is_some_and(|launches| launches > 0).then_some(Launch::Graph);
        graph.or(self.gpus_per_thread().map(|_| Launch::Thread))
    }

    fn unused(&self) -> Vec<String> {
        let flags = [
            ("-n", self.iters.is_some()),
            ("-w", self.warmup_iters.is_some()),
            ("-c", self.check.is_some()),
            ("-o", self.op.is_some()),
        ];
        unused_flags("a prediction", &flags)
    }
}

impl PredictArgs {
    /// A name that is neither a collective nor a file is taken for the one that it looks like.
    fn subject(&self) -> Result<PredictSubject> {
        let name = self.subject.to_string_lossy();
        let is_path = self.subject.exists() || name.contains(['.', '/']) || name == "-";
        match name.parse::<Collective>() {
            Err(_) if is_path => Ok(PredictSubject::File(self.subject.clone())),
            collective => collective.map(Into::into),
        }
    }

    fn topology(&self) -> Result<Topology> {
        let topology = self.machine.topology()?;
        Ok(match self.benchmark.gpus_per_thread() {
            Some(gpus) => topology.with_ranks_per_node(gpus),
            None => topology,
        })
    }

    fn options(&self) -> Result<CollectiveOptions> {
        let launch = match (self.options.launch, self.benchmark.launch()) {
            (Some(given), Some(implied)) if given != implied => {
                let message = format!("-g or -G asks for --launch {implied}, and not {given}");
                return Err(Error::refused(message));
            }
            (given, implied) => given.or(implied),
        };
        Ok(CollectiveOptions { launch, ..self.options.clone() })
    }
}

pub(super) fn run(args: &PredictArgs, context: &Context) -> Result<Reply> {
    let request = PredictRequest {
        options: args.options()?,
        ranks: args.ranks,
        root: args.root,
        split: args.split,
        all_algorithms: args.all_algorithms,
        bound: args.bound,
        limits: context.limits,
        ..PredictRequest::new(args.subject()?, args.topology()?)
    };
    let (sizes, progress) = (args.benchmark.sizes(request.usual_sizes()?)?, context.progress());
    let request = PredictRequest { sizes, progress, ..request };
    let mut answer = study::predict(&request)?;
    answer.warnings.splice(0..0, args.benchmark.unused());
    Ok(Reply {
        page: args.page.page(context, [&request.topology]),
        plot: args.plot.clone().map(|file| (file, answer.plot())),
        ..Reply::new(answer.warnings.clone(), answer, args.format).on(request.topology)
    })
}
