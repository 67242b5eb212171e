//! XML with positions, within the limit on nesting.
