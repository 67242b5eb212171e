//! A topology whose keys have been checked against each other, before it has a size or ranks.

use super::device::Numbers;
use super::document::Document;
use super::gpu::Gpu;
use super::network::{NetworkPlan, Shape};
use super::node::NodeKind;
use super::placement::Placement;
use super::spec::{ClassSpec, LinkChange, Spec};
use super::{LogGops, MEMORY_CLASS};
use crate::base::units::{Bytes, PerByte, Rate, Time};
use crate::{Error, Result};

/// For a file that gives no `[class.memory]`.
const DEFAULT_MEMORY: Rate = Rate::from_gigabytes_per_second(2000.0);

/// A kind of link, with the LogGOPS parameters of the messages that set out on it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Class {
    pub(crate) name: String,
    /// Of one link in one direction, before `efficiency`.
    pub(crate) bandwidth: Rate,
    pub(crate) efficiency: f64,
    /// Of one hop.
    pub(crate) latency: Time,
    pub(crate) overhead: Time,
    pub(crate) gap: Time,
    pub(crate) overhead_per_byte: PerByte,
    pub(crate) eager_limit: Bytes,
    /// How many messages of one lane, each to another rank, may leave at once.
    pub(crate) interleave: u32,
}

impl Class {
    fn new(name: String, spec: &ClassSpec) -> Self {
        Self {
            name,
            bandwidth: spec.bandwidth,
            efficiency: spec.efficiency.0,
            latency: spec.latency,
            overhead: spec.overhead,
            gap: spec.gap,
            overhead_per_byte: spec.overhead_per_byte,
            eager_limit: spec.eager_limit.unwrap_or(LogGops::default().eager_limit),
            interleave: spec.interleave.map_or(1, u32::from),
        }
    }
}

#[derive(Debug)]
pub(super) struct Blueprint {
    pub(super) gpu: Gpu,
    pub(super) is_exact: bool,
    pub(super) warnings: Vec<String>,
    pub(super) classes: Vec<Class>,
    pub(super) memory_class: u32,
    pub(super) node_kinds: Vec<NodeKind>,
    pub(super) network: NetworkPlan,
    pub(super) placement: Placement,
    pub(super) link_changes: Vec<(String, LinkChange)>,
    pub(super) slowdowns: Vec<(String, Numbers, f64)>,
}

impl Blueprint {
    pub(super) fn new(mut spec: Spec, document: &Document) -> Result<Self> {
        if spec.node.is_empty() {
            let error = Error::refused("a topology needs a [node] table or a [flat] table");
            return Err(document.place(error, "node"));
        }
        spec.class.entry(MEMORY_CLASS.to_owned()).or_insert(ClassSpec::of(DEFAULT_MEMORY));
        let classes: Vec<_> =
            spec.class.into_iter().map(|(name, spec)| Class::new(name, &spec)).collect();
        if let Some(class) = classes.iter().find(|class| class.efficiency > 1.0) {
            let error = Error::refused("an efficiency is at most 1").hint("write 90 % as 0.9");
            return Err(document.place(error, &format!("class.{}.efficiency", class.name)));
        }
        let (gpu, hidden) = match spec.network.as_ref().and_then(|network| network.transport) {
            Some(transport) => transport.gpu(document)?,
            None => (spec.gpu.unwrap_or_default(), None),
        };
        let network = spec.network.map(|network| NetworkPlan::new(network, &classes, document));
        let network = network.transpose()?.unwrap_or_default();
        let joined = network.cables_every_nic();
        let node_kinds = spec.node.iter().enumerate().map(|(index, node)| {
            NodeKind::new(node, joined, &classes, document, &format!("node.{index}"))
        });
        let mut node_kinds: Vec<NodeKind> = node_kinds.collect::<Result<_>>()?;
        if let (Shape::Torus(torus), [only]) = (&network.shape, &mut node_kinds[..]) {
            only.count.get_or_insert(torus.routers());
        }
        let slowdowns = spec.rank.into_iter().map(|(name, change)| match Numbers::parse(&name) {
            Some(ranks) => Ok((name, ranks, change.slowdown.0)),
            None => {
                let error =
                    Error::refused(format!("`{name}` is not a rank, or a list such as 0-3"));
                Err(document.place(error, &format!("rank.{name}")))
            }
        });
        Ok(Self {
            gpu,
            is_exact: spec.exact,
            warnings: [&network.warnings[..], hidden.as_slice()].concat(),
            memory_class: find_class(&classes, MEMORY_CLASS)?,
            node_kinds,
            classes,
            network,
            placement: spec.placement.unwrap_or_default(),
            link_changes: spec.link.into_iter().collect(),
            slowdowns: slowdowns.collect::<Result<_>>()?,
        })
    }

    pub(super) fn has_failures(&self) -> bool {
        self.link_changes.iter().any(|(_, change)| change.down)
    }
}

pub(super) fn find_class(classes: &[Class], name: &str) -> Result<u32> {
    let position = classes.iter().position(|class| class.name == name);
    let known = classes.iter().map(|class| class.name.as_str());
    position.map(|at| at as u32).ok_or_else(|| unknown_class(name, known))
}

pub(super) fn unknown_class<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let known: Vec<&str> = known.collect();
    Error::refused(format!("there is no [class.{name}]"))
        .suggest(name, known.iter().copied())
        .hint(format!("the classes are: {}", known.join(", ")))
}
