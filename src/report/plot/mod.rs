//! Pictures, as SVG or PNG, that need no font from the system.
//!
//! A [`Chart`] or a [`HeatMap`] draws itself on a [`Canvas`], and a [`PlotFile`] writes that
//! through one of plotters' backends.

mod axis;
mod bars;
mod canvas;
mod chart;
mod color;
mod file;
mod font;
mod frame;
mod heat_map;
mod render;

pub(crate) use axis::{Axis, Unit};
pub(crate) use bars::{Bar, bars};
pub(crate) use canvas::{Align, Area, Canvas, Point, TextStyle};
pub(crate) use chart::{Chart, Series};
pub(crate) use color::Color;
pub(crate) use file::PlotFile;
pub(crate) use frame::{Frame, Mark, heading};
pub(crate) use heat_map::HeatMap;
