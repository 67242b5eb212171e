//! Pictures, as SVG or PNG, that need no font from the system.
//!
//! Every picture is a [`Canvas`]: a stack of [`Chart`]s, which hold [`Series`] in the units of
//! their axes. plotters lays out the axes and draws, and a [`PlotFile`] writes the result.

mod axis;
mod chart;
mod color;
mod draw;
mod figure;
mod file;
mod heat_map;
mod raster;

pub(crate) use axis::{Axis, Unit};
pub(crate) use chart::{Canvas, Chart, Point, Series};
pub(crate) use color::Color;
pub(crate) use file::PlotFile;
pub(crate) use heat_map::HeatMap;
