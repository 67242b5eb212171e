//! What the links of a fabric carried.
