//! The keys of a topology file, version 1. `docs/topologies.md` explains each.
//!
//! Users keep these files, so a key is never removed and its default never changes.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::gpu::Gpu;
use super::loggops::FlatSpec;
use super::placement::Placement;
use super::static_routes::RouteSpec;
use super::transport::NetworkTransport;
use crate::base::units::{Bytes, PerByte, Rate, Time};

pub(super) const VERSION: i64 = 1;
/// The tables that a flat machine cannot have.
pub(super) const FABRIC_TABLES: [&str; 7] =
    ["node", "network", "class", "gpu", "placement", "link", "rank"];

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Spec {
    /// Checked before the rest is read.
    #[serde(rename = "version")]
    _version: IgnoredAny,
    pub(super) name: Option<String>,
    pub(super) description: Option<String>,
    /// Links are shared exactly however long that takes to simulate.
    pub(super) exact: bool,
    pub(super) flat: Option<FlatSpec>,
    pub(super) gpu: Option<Gpu>,
    pub(super) class: BTreeMap<String, ClassSpec>,
    #[serde(deserialize_with = "one_or_many")]
    pub(super) node: Vec<NodeSpec>,
    pub(super) network: Option<NetworkSpec>,
    pub(super) placement: Option<Placement>,
    pub(super) link: BTreeMap<String, LinkChange>,
    pub(super) rank: BTreeMap<String, RankChange>,
    /// What was fitted to what. No time depends on it, but the intervals around times do.
    #[serde(rename = "calibration")]
    _calibration: IgnoredAny,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ClassSpec {
    pub(super) bandwidth: Rate,
    #[serde(default)]
    pub(super) efficiency: Factor,
    #[serde(default)]
    pub(super) latency: Time,
    #[serde(default, rename = "o")]
    pub(super) overhead: Time,
    #[serde(default, rename = "g")]
    pub(super) gap: Time,
    #[serde(default, rename = "O")]
    pub(super) overhead_per_byte: PerByte,
    #[serde(rename = "S")]
    pub(super) eager_limit: Option<Bytes>,
    pub(super) interleave: Option<NonZeroU32>,
}

impl ClassSpec {
    /// A class that gives only its bandwidth.
    pub(super) fn of(bandwidth: Rate) -> Self {
        Self {
            bandwidth,
            efficiency: Factor::default(),
            latency: Time::ZERO,
            overhead: Time::ZERO,
            gap: Time::ZERO,
            overhead_per_byte: PerByte::ZERO,
            eager_limit: None,
            interleave: None,
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NodeSpec {
    pub(super) count: Option<NonZeroU32>,
    pub(super) gpus: NonZeroU32,
    pub(super) nics: Option<u32>,
    pub(super) nic_class: Option<String>,
    #[serde(default)]
    pub(super) links: Vec<LinkSpec>,
    #[serde(default)]
    pub(super) multicast: bool,
    pub(super) nodes_per_domain: Option<NonZeroU32>,
}

/// One entry of a `links` list.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LinkSpec {
    pub(super) from: Option<String>,
    pub(super) to: Option<String>,
    pub(super) mesh: Option<String>,
    pub(super) ring: Option<String>,
    #[serde(default)]
    pub(super) every_pair: bool,
    pub(super) class: String,
    pub(super) count: Option<NonZeroU32>,
    pub(super) bandwidth: Option<Rate>,
    pub(super) latency: Option<Time>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NetworkSpec {
    pub(super) kind: Option<NetworkKind>,
    pub(super) class: Option<String>,
    pub(super) nodes_per_leaf: Option<NonZeroU32>,
    pub(super) oversubscription: Option<Factor>,
    pub(super) nodes_per_pod: Option<NonZeroU32>,
    pub(super) core_oversubscription: Option<Factor>,
    pub(super) dimensions: Option<Dimensions>,
    pub(super) nodes_per_group: Option<NonZeroU32>,
    pub(super) groups: Option<NonZeroU32>,
    pub(super) local_links: Option<NonZeroU32>,
    pub(super) global_links: Option<NonZeroU32>,
    pub(super) global_class: Option<String>,
    pub(super) routing: Option<Routing>,
    pub(super) seed: Option<u64>,
    pub(super) pxn: Option<bool>,
    pub(super) transport: Option<NetworkTransport>,
    pub(super) links: Option<Vec<LinkSpec>>,
    pub(super) routes: Option<Vec<RouteSpec>>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub(super) enum NetworkKind {
    /// All NICs of a node go to one leaf switch.
    #[default]
    FatTree,
    /// NIC `k` of each node goes to a leaf of rail `k`, and spines join all leaves.
    Rail,
    /// As `Rail`, but no switch joins two rails.
    RailOnly,
    Torus,
    Dragonfly,
}

impl fmt::Display for NetworkKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::FatTree => "fat-tree",
            Self::Rail => "rail",
            Self::RailOnly => "rail-only",
            Self::Torus => "torus",
            Self::Dragonfly => "dragonfly",
        })
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Routing {
    /// Every message spreads over all shortest paths.
    #[default]
    Pooled,
    /// A hash gives each queue pair one shortest path.
    Ecmp,
    /// As `Pooled`, and a message that is held up also takes detours.
    Adaptive,
}

impl fmt::Display for Routing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Pooled => "pooled",
            Self::Ecmp => "ecmp",
            Self::Adaptive => "adaptive",
        })
    }
}

/// The sizes of a torus: `[8, 8]`, or as text `8x8` or `8,8`.
#[derive(Clone, Debug)]
pub(super) struct Dimensions(pub(super) Vec<u32>);

impl<'de> Deserialize<'de> for Dimensions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = toml::Value::deserialize(deserializer)?.to_string();
        let parts = text.trim_matches(['"', '[', ']']).split([',', 'x', 'X']);
        let sizes = parts.map(|size| size.trim().parse::<NonZeroU32>().map(u32::from));
        sizes.collect::<Result<_, _>>().map(Self).map_err(|_| {
            de::Error::custom("`dimensions` are whole numbers above 0, such as [8, 8]")
        })
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LinkChange {
    pub(super) bandwidth: Option<Rate>,
    pub(super) latency: Option<Time>,
    #[serde(default)]
    pub(super) slowdown: Factor,
    #[serde(default)]
    pub(super) down: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RankChange {
    pub(super) slowdown: Factor,
}

/// A positive number, which may be written as a ratio such as `"3:1"` or as `"90%"`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Factor(pub(super) f64);

impl Default for Factor {
    fn default() -> Self {
        Self(1.0)
    }
}

impl<'de> Deserialize<'de> for Factor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = |text: &str| text.trim().parse::<f64>().unwrap_or(f64::NAN);
        let factor = match toml::Value::deserialize(deserializer)? {
            toml::Value::Integer(whole) => whole as f64,
            toml::Value::Float(fraction) => fraction,
            toml::Value::String(text) => match (text.split_once(':'), text.strip_suffix('%')) {
                (Some((above, below)), _) => number(above) / number(below),
                (_, Some(percent)) => number(percent) / 100.0,
                _ => number(&text),
            },
            _ => f64::NAN,
        };
        if !(1e-6..=1e6).contains(&factor) {
            return Err(de::Error::custom("expected a number from 0.000001 to 1000000"));
        }
        Ok(Self(factor))
    }
}

/// Takes `[node]` as well as `[[node]]`. An untagged enum would lose the place of an error.
fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<NodeSpec>, D::Error> {
    struct Nodes;

    impl<'de> Visitor<'de> for Nodes {
        type Value = Vec<NodeSpec>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("a [node] table or several [[node]] tables")
        }
        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
            NodeSpec::deserialize(MapAccessDeserializer::new(map)).map(|node| vec![node])
        }
        fn visit_seq<A: SeqAccess<'de>>(self, nodes: A) -> Result<Self::Value, A::Error> {
            Vec::deserialize(SeqAccessDeserializer::new(nodes))
        }
    }

    deserializer.deserialize_any(Nodes)
}
