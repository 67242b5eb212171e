//! Shows a study's progress on a terminal.

use std::time::{Duration, Instant};

use crate::report::progress_bar;
use crate::study::Progress;

/// Work shorter than this shows no bar.
const PATIENCE: Duration = Duration::from_millis(500);

/// The bar clears itself when the last copy is dropped.
pub(super) fn bar() -> Progress {
    let (bar, start) = (progress_bar(0, ""), Instant::now());
    Progress::new(move |done, total, unit| {
        if start.elapsed() > PATIENCE {
            if (bar.length(), bar.message().as_str()) != (Some(total), unit) {
                bar.set_message(unit.to_owned());
                bar.set_length(total);
                bar.reset_eta();
            }
            bar.set_position(done);
        }
    })
}
