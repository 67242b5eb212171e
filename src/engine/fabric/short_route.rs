//! The usual route of a message, in few enough bytes to keep while the message waits.
//!
//! Millions of messages can wait at once, so any longer route is worked out again when its message
//! leaves.

use super::sharing::Demand;
use crate::base::ids::Link;
use crate::machine::LinkShare;

const MOST_LINKS: usize = 4;

/// A single path over a few links that may be contested, with no detours.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(super) struct ShortRoute {
    bytes: f64,
    limit: f64,
    links: [Link; MOST_LINKS],
    count: std::num::NonZeroU32,
}

impl ShortRoute {
    /// `None` for any other route.
    #[inline]
    pub(super) fn new(demand: Demand, route: impl Iterator<Item = LinkShare>) -> Option<Self> {
        let Demand { bytes, limit, detour_limit: None } = demand else { return None };
        let (mut links, mut count) = ([Link(0); MOST_LINKS], 0);
        for share in route {
            *links.get_mut(count).filter(|_| share.weight == 1.0)? = share.link;
            count += 1;
        }
        Some(Self { bytes, limit, links, count: (count as u32).try_into().ok()? })
    }

    #[inline]
    pub(super) fn with<T>(self, start: impl FnOnce(Demand, &[LinkShare]) -> T) -> T {
        let Self { bytes, limit, links, count } = self;
        let links = links.map(LinkShare::whole);
        start(Demand { bytes, limit, detour_limit: None }, &links[..count.get() as usize])
    }
}
