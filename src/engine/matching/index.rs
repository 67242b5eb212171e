//! One rank's waiting entries in search trees, for when its list would be too slow.

use std::collections::BTreeMap;

use super::Envelope;
use crate::Operation;

/// Which parts of an envelope are wildcards: a bit for the source and a bit for the tag.
type Shape = usize;

impl Envelope {
    fn shape(self) -> Shape {
        usize::from(self.source == Operation::ANY_SOURCE)
            | usize::from(self.tag == Operation::ANY_TAG) << 1
    }

    fn with_wildcards(self, shape: Shape) -> Self {
        Self {
            source: if shape & 1 == 0 { self.source } else { Operation::ANY_SOURCE },
            tag: if shape & 2 == 0 { self.tag } else { Operation::ANY_TAG },
        }
    }
}

/// An envelope and an entry's number in the order of arrival.
type Key = (Envelope, u32);

pub(super) struct Index<T> {
    entries: BTreeMap<Key, T>,
    /// For each shape of wildcards that has been asked for: the entries' keys with those
    /// wildcards put in, and their true envelopes.
    views: Vec<(Shape, BTreeMap<Key, Envelope>)>,
    /// A bit for each shape that the entries themselves have had.
    shapes_held: u8,
    arrivals: u32,
}

fn oldest<V>(tree: &BTreeMap<Key, V>, envelope: Envelope) -> Option<(&Key, &V)> {
    tree.range((envelope, 0)..).next().filter(|(key, _)| key.0 == envelope)
}

impl<T: Copy> Index<T> {
    pub(super) fn new() -> Self {
        Self { entries: BTreeMap::new(), views: Vec::new(), shapes_held: 0, arrivals: 0 }
    }

    pub(super) fn push(&mut self, envelope: Envelope, value: T) {
        self.arrivals += 1;
        self.shapes_held |= 1 << envelope.shape();
        self.entries.insert((envelope, self.arrivals), value);
        for (shape, view) in &mut self.views {
            view.insert((envelope.with_wildcards(*shape), self.arrivals), envelope);
        }
    }

    pub(super) fn find(&mut self, wanted: Envelope) -> Option<T> {
        let key = self.oldest_match(wanted)?;
        self.entries.get(&key).copied()
    }

    pub(super) fn take(&mut self, wanted: Envelope) -> Option<T> {
        let (envelope, arrival) = self.oldest_match(wanted)?;
        for (shape, view) in &mut self.views {
            view.remove(&(envelope.with_wildcards(*shape), arrival));
        }
        self.entries.remove(&(envelope, arrival))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn by_age(&self) -> impl Iterator<Item = T> {
        let by_age: BTreeMap<u32, T> =
            self.entries.iter().map(|(key, &value)| (key.1, value)).collect();
        by_age.into_values()
    }

    fn oldest_match(&mut self, wanted: Envelope) -> Option<Key> {
        if wanted.shape() != 0 {
            let (key, &envelope) = oldest(self.view(wanted.shape()), wanted)?;
            return Some((envelope, key.1));
        }
        let shapes = (0..4).filter(|shape| self.shapes_held >> shape & 1 == 1);
        let candidates =
            shapes.filter_map(|shape| oldest(&self.entries, wanted.with_wildcards(shape)));
        candidates.map(|(&key, _)| key).min_by_key(|key| key.1)
    }

    fn view(&mut self, shape: Shape) -> &BTreeMap<Key, Envelope> {
        let position = self.views.iter().position(|view| view.0 == shape).unwrap_or_else(|| {
            let masked =
                |&(envelope, arrival): &Key| ((envelope.with_wildcards(shape), arrival), envelope);
            self.views.push((shape, self.entries.keys().map(masked).collect()));
            self.views.len() - 1
        });
        &self.views[position].1
    }
}
