//! What an operation costs on a fabric, and which links its bytes cross.

use rustc_hash::FxHashMap;

use super::Task;
use super::sharing::{Demand, Detours};
use crate::base::ids::{Link, Rank};
use crate::machine::gpu::{Gpu, Price};
use crate::machine::{Fabric, LinkShare, MOST_DETOURS, PathKind, QueuePair};
use crate::schedule::{Kind, Op, OpId, Transport};
use crate::{Bytes, Result, Schedule, Time};

/// The costs of a send or of local work that moves bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    /// The link class that sets its parameters.
    pub(super) class: u32,
    /// Holds the lane before the first byte.
    pub(super) overhead: Time,
    /// Holds a sender's lane after that.
    pub(super) per_byte: Time,
    pub(super) latency: Time,
    pub(super) gap: Time,
    pub(super) receive_overhead: Time,
    pub(super) is_rendezvous: bool,
    /// How many such messages of one lane may leave at once.
    pub(super) interleave: u32,
    /// What a link of weight 1 carries.
    pub(super) wire_bytes: u64,
    pub(super) demand: Demand,
}

/// Enough for a few peers on every lane of a thousand ranks, and small enough to stay in the cache.
const MOST_QUOTES: usize = 4096;
const QUOTES_PER_LANE: usize = 4;

/// A cached cost, because a lane tends to repeat a few operations.
#[derive(Clone, Default)]
struct Quote {
    /// A rank, and the shape of an operation.
    of: Option<(Rank, Op)>,
    cost: Cost,
    links: Vec<LinkShare>,
}

pub(super) struct Costs<'a> {
    schedule: &'a Schedule,
    fabric: &'a Fabric,
    /// The costs of the kernel that runs the schedule.
    kernel: Gpu,
    /// Bytes a picosecond.
    capacities: Vec<f64>,
    quotes: Vec<Quote>,
    last_quote: usize,
    /// With ECMP, see [`number_queue_pairs`].
    queue_pairs: FxHashMap<(Rank, u32, u32), u32>,
    /// The route that is being worked out.
    links: Vec<LinkShare>,
}

impl<'a> Costs<'a> {
    pub(super) fn new(schedule: &'a Schedule, fabric: &'a Fabric) -> Self {
        let capacities = fabric.links().iter().map(|link| per_picosecond(link.capacity)).collect();
        let quotes = (QUOTES_PER_LANE * schedule.total_lanes()).next_power_of_two();
        let quotes = vec![Quote::default(); quotes.min(MOST_QUOTES)];
        let queue_pairs = match fabric.hashes_queue_pairs() {
            true => number_queue_pairs(schedule),
            false => FxHashMap::default(),
        };
        let gpu = fabric.gpu();
        let kernel = schedule.interpreted.map_or_else(|| gpu.clone(), |it| gpu.interpreting(it));
        let (last_quote, links) = Default::default();
        Self { schedule, fabric, kernel, capacities, quotes, queue_pairs, last_quote, links }
    }

    pub(super) fn capacities(&self) -> &[f64] {
        &self.capacities
    }

    /// The links of the operation that was priced last, its first link first.
    pub(super) fn links(&self) -> &[LinkShare] {
        &self.quotes[self.last_quote].links
    }

    /// How long work of that `duration` takes on a rank that may be slow.
    #[inline]
    pub(super) fn slowed(&self, rank: Rank, duration: Time) -> Time {
        duration.scaled(self.fabric.slowdown(rank))
    }

    pub(super) fn is_rendezvous(&self, send: OpId) -> bool {
        let op = self.schedule.op(send);
        let route =
            self.fabric.route(self.queue_pair(Rank(self.schedule.rank_of(send)), op), &mut vec![]);
        route.is_ok_and(|route| self.needs_handshake(op, route.class))
    }

    fn needs_handshake(&self, send: Op, class: u32) -> bool {
        send.transport() == Transport::Plain
            && send.size() > self.fabric.classes()[class as usize].eager_limit
    }

    /// Prices anything but a calc or a receive.
    #[inline(always)]
    pub(super) fn of(&mut self, task: Task) -> Result<Cost> {
        let op = self.schedule.op(task.op);
        let lane = (self.schedule.first_lane(task.rank.0) + op.lane_index()) as usize;
        let variety = (op.peer() as usize + op.kind() as usize) % QUOTES_PER_LANE;
        self.last_quote = (lane * QUOTES_PER_LANE + variety) & (self.quotes.len() - 1);
        let of = Some((task.rank, op.shape()));
        if self.quotes[self.last_quote].of != of {
            let cost = match op.kind() {
                Kind::Send => self.of_send(task, op),
                _ => self.of_local_work(task, op),
            };
            let needed = || format!("needed by {}", self.schedule.describe(task.op));
            let quote = &mut self.quotes[self.last_quote];
            (quote.of, quote.cost) = (of, cost.map_err(|error| error.hint(needed()))?);
            quote.links.clone_from(&self.links);
        }
        Ok(self.quotes[self.last_quote].cost)
    }

    #[inline(never)]
    fn of_send(&mut self, task: Task, op: Op) -> Result<Cost> {
        let route = self.fabric.route(self.queue_pair(task.rank, op), &mut self.links)?;
        let class = &self.fabric.classes()[route.class as usize];
        let bytes = further_bytes(op);
        let plain = Cost {
            class: route.class,
            overhead: self.slowed(task.rank, class.overhead),
            per_byte: self.slowed(task.rank, class.overhead_per_byte.times(bytes)),
            latency: route.latency,
            gap: class.gap,
            receive_overhead: class.overhead,
            is_rendezvous: self.needs_handshake(op, route.class),
            interleave: class.interleave,
            wire_bytes: op.size().0,
            demand: Demand {
                bytes: bytes.0 as f64,
                limit: self.slowest_link(&self.links),
                detour_limit: self.detour_limit(),
            },
        };
        Ok(match op.transport() {
            Transport::Plain | Transport::Dma => plain,
            transport => {
                let price = self.kernel.message(transport, route.kind == PathKind::Network);
                self.at_price(task, &price, Cost { gap: Time::ZERO, interleave: 1, ..plain })
            }
        })
    }

    fn of_local_work(&mut self, task: Task, op: Op) -> Result<Cost> {
        self.links.clear();
        let (class, latency) = match op.kind() {
            kind @ (Kind::Multicast | Kind::SwitchReduce) => {
                let group = self.schedule.group(op.peer()).iter().copied().map(Rank);
                let route = self.fabric.switch_route(kind, task.rank, group, &mut self.links)?;
                (route.class, route.latency)
            }
            _ => {
                let memory = self.fabric.memory_link(task.rank);
                self.links.push(LinkShare::whole(memory));
                (self.fabric.links()[memory].class, Time::ZERO)
            }
        };
        let limit = self.slowest_link(&self.links) / self.fabric.slowdown(task.rank);
        let bare = Cost {
            class,
            overhead: Time::ZERO,
            per_byte: Time::ZERO,
            latency,
            gap: Time::ZERO,
            receive_overhead: Time::ZERO,
            is_rendezvous: false,
            interleave: 1,
            wire_bytes: 0,
            demand: Demand { bytes: 0.0, limit, detour_limit: None },
        };
        // Plain loads and stores cost the same in any kernel.
        let gpu =
            if op.transport() == Transport::Direct { self.fabric.gpu() } else { &self.kernel };
        Ok(self.at_price(task, &gpu.local(op.kind(), op.transport()), bare))
    }

    /// `base`, with what the GPU's way of moving the bytes changes about it.
    #[inline]
    fn at_price(&self, task: Task, price: &Price, base: Cost) -> Cost {
        let op = self.schedule.op(task.op);
        let lane = self.schedule.lanes(task.rank.0)[op.lane_index() as usize];
        let payload_rate = match op.transport() {
            Transport::Plain | Transport::Dma => f64::INFINITY,
            _ => per_picosecond(price.block_rate) * f64::from(lane.blocks),
        } / self.fabric.slowdown(task.rank);
        let (bytes, inflation) = (further_bytes(op).0 as f64, price.wire_bytes / price.efficiency);
        let limited = |rate: f64| rate.min(payload_rate * inflation);
        Cost {
            overhead: self.slowed(task.rank, price.overhead),
            per_byte: Time::from_ps_f64(bytes / payload_rate),
            latency: base.latency + price.latency,
            wire_bytes: (op.size().0 as f64 * price.wire_bytes) as u64,
            demand: Demand {
                bytes: bytes * inflation,
                limit: limited(base.demand.limit),
                detour_limit: base.demand.detour_limit.map(limited),
            },
            ..base
        }
    }

    fn queue_pair(&self, from: Rank, send: Op) -> QueuePair {
        let number = self.queue_pairs.get(&(from, send.peer(), send.lane_index()));
        QueuePair::new(from, Rank(send.peer()))
            .on_nic(send.nic())
            .numbered(number.map_or(0, |&it| it))
    }

    /// If the route may take detours, the highest rate that the links which they all share allow.
    #[inline]
    fn detour_limit(&self) -> Option<f64> {
        let crossing = self.fabric.crossing(&self.links)?;
        let shared = [&self.links[..crossing.start], &self.links[crossing.end..]];
        let [before, after] = shared.map(|links| self.slowest_link(links));
        // GPUs that are cabled to each other share no link, and have at most one for each detour.
        Some(before.min(after).min(self.slowest_link(&self.links) * (1 + MOST_DETOURS) as f64))
    }

    /// The detours of a send, if they can avoid its `bottleneck`.
    pub(super) fn detours(&mut self, send: Task, bottleneck: Link) -> Option<Detours> {
        if !self.fabric.is_avoidable(bottleneck) {
            return None;
        }
        let cost = self.of(send).ok()?;
        // Each lane picks other detours.
        let op = self.schedule.op(send.op);
        let pair = self.queue_pair(send.rank, op).numbered(op.lane_index());
        let wire_bytes_per_byte = cost.wire_bytes as f64 / cost.demand.bytes;
        Some(Detours { routes: self.fabric.detours(pair, self.links()), wire_bytes_per_byte })
    }

    /// The highest rate that the links of the route allow.
    #[inline]
    fn slowest_link(&self, links: &[LinkShare]) -> f64 {
        let capacities =
            links.iter().map(|share| self.capacities[share.link] / f64::from(share.weight));
        capacities.fold(f64::INFINITY, f64::min)
    }
}

/// Each lane that sends from a rank to a peer is a queue pair. This numbers them from 0 for each
/// rank and peer, and returns the numbers above 0 by rank, peer and lane.
fn number_queue_pairs(schedule: &Schedule) -> FxHashMap<(Rank, u32, u32), u32> {
    let mut numbers = FxHashMap::default();
    for rank in Rank::all(schedule.ranks()) {
        let sends =
            schedule.op_ids(rank.0).map(|id| schedule.op(id)).filter(|op| op.kind() == Kind::Send);
        let mut pairs: Vec<(u32, u32)> = sends.map(|op| (op.peer(), op.lane_index())).collect();
        pairs.sort_unstable();
        pairs.dedup();
        for to_peer in pairs.chunk_by(|one, other| one.0 == other.0) {
            let later = (0..).zip(to_peer).skip(1);
            numbers.extend(later.map(|(number, &(peer, lane))| ((rank, peer, lane), number)));
        }
    }
    numbers
}

/// LogGOPS charges for every byte but the first, which the overhead covers.
fn further_bytes(op: Op) -> Bytes {
    Bytes(op.size().0.saturating_sub(1))
}

fn per_picosecond(rate: crate::base::units::Rate) -> f64 {
    rate.gigabytes_per_second() / 1e3
}
