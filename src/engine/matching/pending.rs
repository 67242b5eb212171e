//! One side of matching: for every rank, the entries that wait, oldest first.

use rustc_hash::FxHashMap;

use super::Envelope;
use super::index::Index;
use crate::base::memory::{prefetch, reserve_large};

const NONE: u32 = u32::MAX;
/// The deepest search of a list.
const LONGEST_SEARCH: usize = 32;

#[derive(Clone, Copy)]
struct Node<T> {
    envelope: Envelope,
    next: u32,
    value: T,
}

#[derive(Clone, Copy)]
struct List {
    first: u32,
    last: u32,
    /// A rank keeps the nodes that it has used, so they stay side by side in memory.
    first_spare: u32,
    /// The rank's entries are in an index instead.
    is_indexed: bool,
}

enum Search {
    Found { previous: u32, node: u32 },
    Absent,
    AskIndex,
}

pub(super) struct Pending<T> {
    lists: Vec<List>,
    nodes: Vec<Node<T>>,
    indexes: FxHashMap<u32, Index<T>>,
}

impl<T: Copy> Pending<T> {
    pub(super) fn new(ranks: u32) -> Self {
        let lists = vec![
            List { first: NONE, last: NONE, first_spare: NONE, is_indexed: false };
            ranks as usize
        ];
        Self { lists, nodes: Vec::new(), indexes: FxHashMap::default() }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, rank: u32, envelope: Envelope, value: T) {
        if self.lists[rank as usize].is_indexed {
            return self.index(rank).push(envelope, value);
        }
        let node = self.allocate(rank, Node { envelope, next: NONE, value });
        let list = &mut self.lists[rank as usize];
        match self.nodes.get_mut(std::mem::replace(&mut list.last, node) as usize) {
            Some(last) => last.next = node,
            None => list.first = node,
        }
    }

    /// Removes the oldest entry that matches.
    #[inline(always)]
    pub(super) fn take(&mut self, rank: u32, wanted: Envelope) -> Option<T> {
        match self.search(rank, wanted) {
            Search::Found { previous, node } => Some(self.unlink(rank, previous, node).value),
            Search::Absent => None,
            Search::AskIndex => self.take_from_index(rank, wanted),
        }
    }

    /// The oldest entry that matches.
    pub(super) fn find(&mut self, rank: u32, wanted: Envelope) -> Option<T> {
        match self.search(rank, wanted) {
            Search::Found { node, .. } => Some(self.nodes[node as usize].value),
            Search::Absent => None,
            Search::AskIndex => self.index(rank).find(wanted),
        }
    }

    /// The oldest entry that matches, unless finding it takes an index.
    #[inline(always)]
    pub(super) fn find_in_list(&self, rank: u32, wanted: Envelope) -> Option<T> {
        let Search::Found { node, .. } = self.search(rank, wanted) else { return None };
        Some(self.nodes[node as usize].value)
    }

    #[inline(always)]
    pub(super) fn prefetch_list(&self, rank: u32) {
        prefetch(&self.lists, rank as usize);
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, rank: u32) {
        if let Some(list) = self.lists.get(rank as usize) {
            prefetch(&self.nodes, list.first as usize);
            prefetch(&self.nodes, list.last as usize);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lists.iter().all(|list| list.first == NONE && !list.is_indexed)
    }

    /// Every entry, by rank and age.
    pub(super) fn all(&self) -> Vec<T> {
        let mut values = Vec::new();
        for (rank, list) in (0u32..).zip(&self.lists) {
            let node = |index: u32| self.nodes.get(index as usize);
            let nodes = std::iter::successors(node(list.first), |earlier| node(earlier.next));
            values.extend(nodes.map(|node| node.value));
            values.extend(self.indexes.get(&rank).into_iter().flat_map(Index::by_age));
        }
        values
    }

    #[inline(always)]
    fn search(&self, rank: u32, wanted: Envelope) -> Search {
        let list = self.lists[rank as usize];
        let (mut previous, mut node) = (NONE, list.first);
        for _ in 0..LONGEST_SEARCH {
            match self.nodes.get(node as usize) {
                Some(entry) if entry.envelope.matches(wanted) => {
                    return Search::Found { previous, node };
                }
                Some(entry) => (previous, node) = (node, entry.next),
                None if list.is_indexed => break,
                None => return Search::Absent,
            }
        }
        Search::AskIndex
    }

    #[inline(always)]
    fn allocate(&mut self, rank: u32, node: Node<T>) -> u32 {
        let list = &mut self.lists[rank as usize];
        let index = list.first_spare;
        if let Some(spare) = self.nodes.get_mut(index as usize) {
            list.first_spare = std::mem::replace(spare, node).next;
            return index;
        }
        reserve_large(&mut self.nodes, 1);
        self.nodes.push(node);
        self.nodes.len() as u32 - 1
    }

    #[inline(always)]
    fn unlink(&mut self, rank: u32, previous: u32, index: u32) -> Node<T> {
        let node = self.nodes[index as usize];
        let list = &mut self.lists[rank as usize];
        match self.nodes.get_mut(previous as usize) {
            Some(previous) => previous.next = node.next,
            None => list.first = node.next,
        }
        if node.next == NONE {
            list.last = previous;
        }
        self.nodes[index as usize].next = std::mem::replace(&mut list.first_spare, index);
        node
    }

    #[inline(never)]
    fn take_from_index(&mut self, rank: u32, wanted: Envelope) -> Option<T> {
        let index = self.index(rank);
        let value = index.take(wanted);
        if index.is_empty() {
            self.indexes.remove(&rank);
            self.lists[rank as usize].is_indexed = false;
        }
        value
    }

    /// The rank's index, into which its list is moved first.
    #[inline(never)]
    fn index(&mut self, rank: u32) -> &mut Index<T> {
        while self.lists[rank as usize].first != NONE {
            let node = self.unlink(rank, NONE, self.lists[rank as usize].first);
            self.indexes.entry(rank).or_insert_with(Index::new).push(node.envelope, node.value);
        }
        self.lists[rank as usize].is_indexed = true;
        self.indexes.entry(rank).or_insert_with(Index::new)
    }
}
