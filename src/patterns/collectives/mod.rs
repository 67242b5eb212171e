//! Collectives as NCCL and RCCL run them.

mod names;

pub(crate) use names::{Algorithm, Collective, Datatype, Launch, Protocol};

use super::Request;
use crate::dataflow::Proof;
use crate::schedule::Generator;
use crate::{Error, Result};

/// The options of these patterns.
#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
pub(crate) struct CollectiveOptions {
    /// The algorithm of a collective: ring, tree, nvls, nvls-tree, pat, allpairs, allpairs-1step,
    /// halving-doubling, hierarchical or direct [default: the library's choice]
    #[arg(long, value_name = "NAME")]
    pub(crate) algo: Option<Algorithm>,
    /// The protocol of a collective: ll, ll128 or simple [default: the library's choice]
    #[arg(long, value_name = "NAME")]
    pub(crate) proto: Option<Protocol>,
    /// Who enqueues a collective: process (one for each GPU), thread (one for all the GPUs of a
    /// node) or graph [default: process]
    #[arg(long, value_name = "MODE")]
    pub(crate) launch: Option<Launch>,
    /// The type of a collective's elements, as nccl-tests names it [default: float]
    #[arg(long, value_name = "TYPE")]
    pub(crate) datatype: Option<Datatype>,
}

/// The patterns, each under its main name.
pub(crate) const NAMES: &[&str] = &[];

/// Whether `name` is one of the patterns, in any of its spellings.
pub(crate) fn knows(name: &str) -> bool {
    NAMES.contains(&name)
}

pub(crate) fn generator(_name: &str, _: &Request<'_>, _: &CollectiveOptions) -> Result<Generator> {
    Err(Error::refused("not built yet"))
}

pub(crate) fn prove(_name: &str, _: &Request<'_>, _: &CollectiveOptions) -> Result<Proof> {
    Err(Error::refused("not built yet"))
}
