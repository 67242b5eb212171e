//! A sweep as text: a list of its points, or the values of one key side by side.

mod picture;

pub(crate) use picture::{PlotKind, SweepPlot};

use super::plot::{Canvas, Unit};
use super::{Document, Report, Table, counted};
use crate::Time;
use crate::study::SweepAnswer;
use crate::study::sweep::{Dimension, Parameter};

/// The most values of a parameter that are shown side by side.
const MOST_COLUMNS: usize = 8;

impl SweepAnswer {
    /// The fastest point and the slowest.
    fn answer(&self) -> String {
        let times =
            || self.results.rows().filter_map(|(point, row)| Some((row.makespan()?, point)));
        let (finished, all) = (self.results.finished(), self.grid.points());
        let points = counted(all as u64, "point");
        let (Some(least), Some(most)) = (times().min(), times().max()) else {
            return format!("No point finished, of {points}.");
        };
        let time = |time: Time| Unit::Time.format(time.as_ns());
        let at = |(makespan, point)| {
            format!("{} ({})", time(makespan), self.grid.describe(point, |_| true))
        };
        let range = match least.0 == most.0 {
            true => time(least.0),
            false => format!("from {} to {}", at(least), at(most)),
        };
        let part = if finished < all {
            format!("the {finished} that finished of ")
        } else {
            String::new()
        };
        format!("Over {part}{points}, the run is predicted to take {range}.")
    }

    fn listing(&self) -> Table {
        let measures = self.measures.iter().copied();
        let measures = measures.chain(self.has_bus_bandwidth.then_some("busbw (GB/s)"));
        let rows = self.results.rows().map(|(point, row)| {
            let times = self.times(row).map(|time| time.map(|t| t.to_string()).unwrap_or_default());
            let labels = self.grid.values(point).map(|value| value.label.clone());
            let rate = row.bus_bandwidth().map(|rate| format!("{rate:.2}")).unwrap_or_default();
            labels
                .chain(times)
                .chain(self.has_bus_bandwidth.then_some(rate))
                .chain([row.reason().unwrap_or_default().to_owned()])
        });
        Table::new(self.keys().chain(measures).chain([""])).with_rows(rows)
    }

    /// The places of the fastest values of parameter `axis`, in the setting that begins at `start`.
    fn winners(&self, start: usize, axis: usize) -> impl Iterator<Item = usize> {
        let times = move || self.grid.along(start, axis).map(|point| self.results.makespan(point));
        let best = times().flatten().min();
        times().enumerate().filter(move |&(_, time)| best.is_some() && time == best).map(|it| it.0)
    }

    /// Which value of parameter `axis` wins most often, unless none does.
    fn usual_winner(&self, axis: usize) -> Option<String> {
        let Parameter { key, values, .. } = &self.grid.parameters()[axis];
        let mut wins = vec![0; values.len()];
        for start in self.grid.starts(&[axis]) {
            self.winners(start, axis).for_each(|place| wins[place] += 1);
        }
        let most = *wins.iter().max()?;
        let mut leaders = values.iter().zip(&wins).filter(|it| *it.1 == most);
        let (Some((leader, _)), None) = (leaders.next(), leaders.next()) else { return None };
        let settings = counted((self.grid.points() / values.len()) as u64, "setting");
        Some(format!(
            " The fastest {key} is {} in {most} of {settings}, ties included.",
            leader.label
        ))
    }

    /// The values of parameter `axis` side by side, and which of them wins.
    fn comparison(&self, axis: usize) -> Table {
        let choices = &self.grid.parameters()[axis].values;
        let others = self
            .keys()
            .enumerate()
            .filter(|&(other, _)| other != axis)
            .map(|(_, key)| key.to_owned());
        let names = choices.iter().map(|choice| choice.label.clone());
        let mut table = Table::new(others.chain(names).chain(["fastest".to_owned()]));
        for start in self.grid.starts(&[axis]) {
            let times: Vec<_> =
                self.grid.along(start, axis).map(|p| self.results.makespan(p)).collect();
            let winners = Vec::from_iter(self.winners(start, axis).map(|it| &*choices[it].label));
            let labels = self.grid.values(start).enumerate().filter(|&(other, _)| other != axis);
            let cells = times.iter().map(|time| time.map_or("-".to_owned(), |t| t.to_string()));
            table.push(
                labels.map(|(_, v)| v.label.clone()).chain(cells).chain([winners.join(", ")]),
            );
        }
        table
    }
}

impl Report for SweepAnswer {
    fn describe(&self, out: &mut Document) {
        let parameters = self.grid.parameters();
        let choice = parameters.iter().rposition(|parameter| {
            parameter.dimension == Dimension::Text
                && (2..=MOST_COLUMNS).contains(&parameter.values.len())
        });
        let can_compare = parameters.len() > 1 && self.measures.len() == 1 && self.is_complete();
        let choice = choice.filter(|_| can_compare);
        let table = choice.map(|axis| self.comparison(axis));
        let winner = choice.and_then(|axis| self.usual_winner(axis)).unwrap_or_default();
        let title = format!("A sweep over {}", Vec::from_iter(self.keys()).join(", "));
        out.summary(title, self.answer() + &winner).heading("The points");
        out.gloss("Each time is a makespan: the time until the last rank finishes.");
        out.table(table.unwrap_or_else(|| self.listing()));
        out.assume("The varied values take the place of those in the command and the topology.");
    }

    fn picture(&self) -> Option<Canvas> {
        Some(SweepPlot::of(&self.grid).draw("", &self.results))
    }

    fn csv(&self) -> Table {
        self.table()
    }
}
