//! Dinic's maximum flow, searched backwards from the sinks.
//!
//! A search ends at the nearest vertex that has supply left. With many sources it therefore stays
//! near the sinks, and its cost does not grow with the machine.

use crate::base::call::stop_if_cancelled;
use crate::machine::CapacityGraph;

const UNREACHED: u32 = u32::MAX;

/// Whether a cut's links enter the sinks' side, or leave it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Inward,
    /// Every edge is reversed.
    Outward,
}

/// Edge `e` gives arc `2e` and its residual reverse `2e + 1`.
pub(super) struct MaxFlow<'a> {
    graph: &'a CapacityGraph,
    /// What each vertex can still feed in; infinite for a plain source.
    pub(super) supply: Vec<f64>,
    tails: Vec<usize>,
    entering: Vec<Vec<usize>>,
    residual: Vec<f64>,
    used_edges: Vec<usize>,
    /// The hops to a sink, for the vertices in `reached`.
    level: Vec<u32>,
    reached: Vec<usize>,
    /// The first of a vertex's entering arcs that this phase has not given up.
    next_arc: Vec<usize>,
}

impl<'a> MaxFlow<'a> {
    pub(super) fn new(graph: &'a CapacityGraph, direction: Direction) -> Self {
        let vertices = graph.vertices.len();
        let ends = graph.edges.iter().flat_map(|edge| match direction {
            Direction::Inward => [edge.from, edge.to],
            Direction::Outward => [edge.to, edge.from],
        });
        let tails: Vec<usize> = ends.collect();
        let mut entering = vec![Vec::new(); vertices];
        (0..tails.len()).for_each(|arc| entering[tails[arc ^ 1]].push(arc));
        Self {
            graph,
            supply: vec![0.0; vertices],
            tails,
            entering,
            residual: graph.edges.iter().flat_map(|edge| [edge.capacity, 0.0]).collect(),
            used_edges: Vec::new(),
            level: vec![UNREACHED; vertices],
            reached: Vec::new(),
            next_arc: vec![0; vertices],
        }
    }

    /// Empties the edges, and leaves the supplies as they are.
    pub(super) fn clear(&mut self) {
        for edge in self.used_edges.drain(..) {
            self.residual[2 * edge] = self.graph.edges[edge].capacity;
            self.residual[2 * edge + 1] = 0.0;
        }
    }

    /// Adds a flow of `wanted` to the sinks, and says whether that much can reach them.
    pub(super) fn deliver(&mut self, sinks: &[usize], wanted: f64) -> bool {
        const ROUNDING: f64 = 1e-9;
        let mut missing = wanted * (1.0 - ROUNDING);
        while missing > 0.0 {
            stop_if_cancelled();
            if !self.find_levels(sinks) {
                return false;
            }
            sinks.iter().for_each(|&sink| self.augment(sink, &mut missing));
        }
        true
    }

    /// After a delivery has fallen short, the sinks' side of a minimum cut.
    pub(super) fn sink_side(&self) -> &[usize] {
        &self.reached
    }

    /// The edges of that cut.
    pub(super) fn cut(&self) -> Vec<usize> {
        let arcs = self.reached.iter().flat_map(|&vertex| &self.entering[vertex]);
        let crosses = |&&arc: &&usize| arc % 2 == 0 && self.level[self.tails[arc]] == UNREACHED;
        arcs.filter(crosses).map(|arc| arc / 2).collect()
    }

    /// Searches breadth first, and says whether any supply is in reach.
    fn find_levels(&mut self, sinks: &[usize]) -> bool {
        for vertex in self.reached.drain(..) {
            (self.level[vertex], self.next_arc[vertex]) = (UNREACHED, 0);
        }
        sinks.iter().for_each(|&sink| self.level[sink] = 0);
        self.reached.extend(sinks);
        let mut position = 0;
        while let Some(&vertex) = self.reached.get(position) {
            if self.supply[vertex] > 0.0 {
                return true;
            }
            for &arc in &self.entering[vertex] {
                let tail = self.tails[arc];
                if self.residual[arc] > 0.0 && self.level[tail] == UNREACHED {
                    self.level[tail] = self.level[vertex] + 1;
                    self.reached.push(tail);
                }
            }
            position += 1;
        }
        false
    }

    /// Fills the paths that descend the levels to `sink`, until nothing is `missing`.
    fn augment(&mut self, sink: usize, missing: &mut f64) {
        let mut path: Vec<usize> = Vec::new();
        while *missing > 0.0 {
            let vertex = path.last().map_or(sink, |&arc| self.tails[arc]);
            if self.supply[vertex] > 0.0 {
                let room = path.iter().map(|&arc| self.residual[arc]);
                let amount = room.fold(self.supply[vertex].min(*missing), f64::min);
                (self.supply[vertex], *missing) = (self.supply[vertex] - amount, *missing - amount);
                path.drain(..).for_each(|arc| self.push(arc, amount));
            } else if let Some(&arc) = self.entering[vertex].get(self.next_arc[vertex]) {
                let descends = self.level[self.tails[arc]] == self.level[vertex] + 1;
                match descends && self.residual[arc] > 0.0 {
                    true => path.push(arc),
                    false => self.next_arc[vertex] += 1,
                }
            } else if let Some(arc) = path.pop() {
                self.next_arc[self.tails[arc ^ 1]] += 1;
            } else {
                return;
            }
        }
    }

    fn push(&mut self, arc: usize, amount: f64) {
        if self.residual[arc | 1] == 0.0 {
            self.used_edges.push(arc / 2);
        }
        self.residual[arc] -= amount;
        self.residual[arc ^ 1] += amount;
    }
}
