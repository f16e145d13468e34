//! Gathers rows in order of time into bars, and gives each bar once the time has passed its end.
//!
//! The bars of one [`Window`] are a [`Cohort`], and close together. Rows for a cohort that was there
//! at the last commit wait in its log until the next, so going back only shortens logs.

mod grid;
mod kept;
mod sheet;
mod stored;
mod summary;

use std::ops::Range;

use fearless_simd::Level;
pub use grid::{Grid, Steps, Window};
use serde::{Deserialize, Serialize};
use sheet::Sheet;
pub use stored::StoredBars;

use crate::engine::Failure;
use crate::keys::{KeyTable, Slot};
use crate::plan::{NodeId, Op, Plan};
use crate::vector::{Kind, Numeric, Shape, Vector};

/// A log is folded once it has so many rows, which spreads the cost of a fold over single rows.
const LOGGED_ROWS: usize = 64;
/// Keys that are in no open bar are dropped once there are about so many.
const SPARE_KEYS: usize = 1 << 14;

/// What cuts the feed into bars. The inputs of its node are what it reads, and then the keys.
#[derive(Clone, Serialize, Deserialize)]
pub enum Cut {
    /// It reads the time.
    Grid(Grid),
    /// It reads a value that rises with the time.
    Period,
    /// It reads a constant, and its bars close at the end.
    Never,
}

/// What a bar gives beside aggregates.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Part {
    Start,
    End,
    /// Its rows of one column.
    List,
}

/// The rows of an aggregate's inputs, from `start` on.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    columns: &'a [&'a Vector],
    reads: &'a [usize],
    start: usize,
}

impl<'a> Rows<'a> {
    fn column(&self, input: usize) -> &'a Vector {
        self.columns[self.reads[input]]
    }
}

struct Cohort {
    window: Window,
    sheet: Sheet,
    log: Vec<Vector>,
    log_slots: Vec<Slot>,
    /// The length of the log at the last commit, if it must be able to go back to that.
    committed: Option<usize>,
}

impl Cohort {
    fn add(&mut self, slots: &[Slot], columns: &[&Vector], start: usize) {
        if self.committed.is_none() {
            return self.sheet.fold(slots, columns, start);
        }
        if self.log.is_empty() {
            self.log = columns.iter().map(|column| Vector::new(column.kind())).collect();
        }
        for (log, column) in self.log.iter_mut().zip(columns) {
            log.append(column, start..start + slots.len());
        }
        self.log_slots.extend(slots);
    }

    fn fold_log(&mut self) {
        if !self.log_slots.is_empty() {
            self.sheet.fold(&self.log_slots, &self.log.iter().collect::<Vec<_>>(), 0);
            self.log_slots.clear();
            self.log.clear();
        }
    }

    /// A copy with every row.
    fn whole(&self) -> Sheet {
        let mut sheet = self.sheet.clone();
        if !self.log_slots.is_empty() {
            sheet.fold(&self.log_slots, &self.log.iter().collect::<Vec<_>>(), 0);
        }
        sheet
    }
}

/// The rows of a batch that lie in a window, for the keys of one phase.
struct Piece {
    window: Window,
    rows: Range<usize>,
    phase: usize,
}

/// The bars that have closed.
#[derive(Default)]
pub struct Closed {
    /// One for each of [`Bars::results`], unless there is no bar.
    pub columns: Vec<Vector>,
    pub windows: Vec<Window>,
}

pub struct Bars {
    pub node: NodeId,
    pub cut: Cut,
    /// The nodes that it reads, with that of the cut first.
    pub sources: Vec<NodeId>,
    pub results: Vec<NodeId>,
    /// For each result that is a bound of the window, which one.
    bounds: Vec<Option<usize>>,
    blank: Sheet,
    parts: Vec<(usize, Shape)>,
    keys: KeyTable,
    /// Unless the grid is universal: each key's phase, and the start of its first window.
    origins: Vec<(usize, i64)>,
    /// For each sequence of windows that some key follows, the start of one that is not past.
    phases: Vec<i64>,
    committed_phases: Vec<i64>,
    /// In order of window.
    open: Vec<Cohort>,
    /// Those that were open at the last commit, and are no more.
    gone: Vec<Cohort>,
    most_keys: usize,
    slots: Vec<Slot>,
    pieces: Vec<Piece>,
}

impl Bars {
    pub fn new(plan: &Plan, node: NodeId, results: Vec<NodeId>, level: Level) -> Self {
        let Op::Bars(cut) = &plan.nodes[node].op else { unreachable!("a stage ends in bars") };
        let mut sources = Vec::new();
        let mut place = |&node: &NodeId| {
            sources.iter().position(|&known| known == node).unwrap_or_else(|| {
                sources.push(node);
                sources.len() - 1
            })
        };
        let inputs = plan.nodes[node].inputs.iter();
        let inputs = inputs.map(|part| (place(part), plan.nodes[*part].ty.shape.clone()));
        let parts = inputs.collect::<Vec<_>>().split_off(1);
        let (mut summaries, mut bounds) = (Vec::new(), Vec::new());
        for result in results.iter().map(|&result| &plan.nodes[result]) {
            let types = result.columns().iter().map(|&input| plan.nodes[input].ty.clone());
            let summary = summary::build(&result.op, types.collect(), &result.ty, level);
            bounds.push(summary.is_none().then(|| matches!(result.op, Op::Bar(Part::End)).into()));
            summaries.extend(summary.zip(Some(result.columns().iter().map(&mut place).collect())));
        }
        Self {
            node,
            cut: cut.clone(),
            sources,
            results,
            bounds,
            blank: Sheet::new(summaries),
            parts,
            keys: KeyTable::default(),
            origins: Vec::new(),
            phases: Vec::new(),
            committed_phases: Vec::new(),
            open: Vec::new(),
            gone: Vec::new(),
            most_keys: SPARE_KEYS,
            slots: Vec::new(),
            pieces: Vec::new(),
        }
    }

    fn refusal(&self, message: &str) -> Failure {
        Failure::message(self.node, message.to_owned())
    }

    fn has_origins(&self) -> bool {
        matches!(&self.cut, Cut::Grid(grid) if !grid.is_universal)
    }

    /// Takes rows of the sources, and gives the bars that end before `now`: a time or a period.
    /// `before` is what `now` was after the last rows.
    pub fn push(
        &mut self,
        columns: &[&Vector],
        rows: usize,
        [before, now]: [i128; 2],
    ) -> Result<Closed, Failure> {
        self.pieces.clear();
        if rows > 0 {
            self.cut_up(columns, rows, before)?;
        }
        let (mut closed, mut pieces) = (Closed::default(), std::mem::take(&mut self.pieces));
        let has_ended = |window: Window| i128::from(window.last) < now;
        // Windows that lie within this batch share a sheet, so that small bars cost little each.
        let mut shared: Option<Sheet> = None;
        for piece in &pieces {
            while self.open.first().is_some_and(|first| first.window < piece.window)
                && has_ended(self.open[0].window)
            {
                self.finish(shared.take(), &mut closed)?;
                self.close_first(&mut closed)?;
            }
            let picked = self.pick(piece, columns);
            let picked_columns = picked.as_ref().map(|(_, own)| own.iter().collect::<Vec<_>>());
            let (slots, columns, start) = match picked.as_ref().zip(picked_columns.as_ref()) {
                Some(((slots, _), columns)) => (&slots[..], &columns[..], 0),
                None => (&self.slots[piece.rows.clone()], columns, piece.rows.start),
            };
            match self.open.binary_search_by_key(&piece.window, |cohort| cohort.window) {
                _ if slots.is_empty() => {}
                Ok(place) => self.open[place].add(slots, columns, start),
                Err(_) if has_ended(piece.window) && self.phases.len() < 2 => {
                    let sheet = shared.get_or_insert_with(|| self.blank.clone());
                    let known = sheet.members.len();
                    sheet.fold(slots, columns, start);
                    sheet.seal();
                    let bars = sheet.members.len() - known;
                    closed.windows.extend(std::iter::repeat_n(piece.window, bars));
                }
                Err(place) => {
                    let mut cohort = self.cohort(piece.window);
                    cohort.add(slots, columns, start);
                    self.open.insert(place, cohort);
                }
            }
        }
        self.finish(shared, &mut closed)?;
        while self.open.first().is_some_and(|first| has_ended(first.window)) {
            self.close_first(&mut closed)?;
        }
        std::mem::swap(&mut self.pieces, &mut pieces);
        Ok(closed)
    }

    fn cohort(&self, window: Window) -> Cohort {
        let sheet = self.blank.clone();
        Cohort { window, sheet, log: Vec::new(), log_slots: Vec::new(), committed: None }
    }

    /// Finds each row's key, and the pieces in order of window.
    fn cut_up(&mut self, columns: &[&Vector], rows: usize, before: i128) -> Result<(), Failure> {
        let unified = |(part, shape): &(usize, Shape)| {
            let mut values = columns[*part].clone();
            values.unify_floats(shape);
            values
        };
        match &self.parts[..] {
            parts if parts.iter().any(|(_, shape)| shape.has_nested_floats()) => {
                let parts: Vec<_> = parts.iter().map(unified).collect();
                self.keys.assign(&parts.iter().collect::<Vec<_>>(), rows, &mut self.slots);
            }
            &[(part, _)] => self.keys.assign(&columns[part..=part], rows, &mut self.slots),
            parts => {
                let parts: Vec<_> = parts.iter().map(|&(part, _)| columns[part]).collect();
                self.keys.assign(&parts, rows, &mut self.slots);
            }
        }
        let piece = |value, rows| Piece { window: Window::at(value), rows, phase: 0 };
        if let Cut::Never = self.cut {
            self.pieces.push(piece(0, 0..rows));
            return Ok(());
        }
        let times = &i64::slice(columns[0])[..rows];
        if let Cut::Period = self.cut {
            if i128::from(times[0]) < before || !times.is_sorted() {
                return Err(self.refusal(
                    "the period of a bar steps back, as the clocks do, to one that has closed; \
                    take it in UTC, or use `group_by_dynamic`",
                ));
            }
            let mut end = 0;
            self.pieces.extend(times.chunk_by(i64::eq).map(|equals| {
                end += equals.len();
                piece(equals[0], end - equals.len()..end)
            }));
            return Ok(());
        }
        self.cut_by_grid(times).ok_or_else(|| self.unplaced())
    }

    fn unplaced(&self) -> Failure {
        self.refusal(
            "a bar starts or ends at a time that its type or zone does not have; check the \
            unit of the time, or group in UTC",
        )
    }

    fn cut_by_grid(&mut self, times: &[i64]) -> Option<()> {
        let Cut::Grid(grid) = &self.cut else { return None };
        if grid.is_universal && self.phases.is_empty() {
            self.phases.push(grid.origin(times[0])?);
        }
        for (&slot, &time) in self.slots.iter().zip(times).filter(|_| !grid.is_universal) {
            // No key is ever freed here, so new ones come in order of slot.
            if slot as usize == self.origins.len() {
                let start = grid.reaching(grid.origin(time)?, time)?.bounds[0];
                let leads = |&phase: &i64| {
                    grid.reaching(phase, time)
                        .is_some_and(|window| grid.leads_to(window.bounds[0], start))
                };
                let phase = self.phases.iter().position(leads).unwrap_or(self.phases.len());
                self.phases.extend((phase == self.phases.len()).then_some(start));
                self.origins.push((phase, start));
            }
        }
        for (phase, cursor) in self.phases.iter_mut().enumerate() {
            let (mut row, mut start, latest) = (0, *cursor, times[times.len() - 1]);
            loop {
                let window = grid.reaching(start, times[row])?;
                if window.first > latest {
                    break;
                }
                row += times[row..].partition_point(|&time| time < window.first);
                let end = row + times[row..].partition_point(|&time| time <= window.last);
                self.pieces.extend((row < end).then_some(Piece { window, rows: row..end, phase }));
                start = grid.next(window.bounds[0])?;
            }
            *cursor = grid.reaching(*cursor, latest)?.bounds[0];
        }
        self.pieces.sort_by_key(|piece| piece.window);
        Some(())
    }

    /// The keys and rows of a piece, unless all its keys have its window.
    fn pick(&self, piece: &Piece, columns: &[&Vector]) -> Option<(Vec<Slot>, Vec<Vector>)> {
        let belongs = |&row: &usize| {
            let (phase, start) = self.origins[self.slots[row] as usize];
            phase == piece.phase && start <= piece.window.bounds[0]
        };
        if !self.has_origins() || piece.rows.clone().all(|row| belongs(&row)) {
            return None;
        }
        let rows = piece.rows.clone().filter(belongs);
        let columns = columns.iter().map(|column| column.gather(rows.clone())).collect();
        Some((rows.map(|row| self.slots[row]).collect(), columns))
    }

    fn close_first(&mut self, closed: &mut Closed) -> Result<(), Failure> {
        let cohort = self.open.remove(0);
        let window = cohort.window;
        let sheet = if cohort.committed.is_some() {
            self.gone.push(cohort);
            self.gone[self.gone.len() - 1].whole()
        } else {
            cohort.sheet
        };
        closed.windows.extend(std::iter::repeat_n(window, sheet.members.len()));
        self.finish(Some(sheet), closed)
    }

    /// Adds the results of a sheet, whose windows are the last.
    fn finish(&self, sheet: Option<Sheet>, closed: &mut Closed) -> Result<(), Failure> {
        let Some(sheet) = sheet else { return Ok(()) };
        let windows = &closed.windows[closed.windows.len() - sheet.members.len()..];
        let mut summaries = sheet.summaries.into_iter();
        for (place, (&node, bound)) in self.results.iter().zip(&self.bounds).enumerate() {
            let values = match (bound, &self.cut) {
                (&Some(bound), cut) => {
                    let mut values = Vector::new(Kind::Int);
                    let (times, valid) = i64::blank(&mut values, windows.len());
                    valid.fill(true);
                    for (time, window) in times.iter_mut().zip(windows) {
                        let bound = window.bounds[bound];
                        *time =
                            if let Cut::Grid(grid) = cut { grid.in_column(bound) } else { bound };
                    }
                    values
                }
                _ => (summaries.next().expect("each other result has one").0.finish())
                    .map_err(|refusal| Failure::Refused { node, cause: refusal.cause })?,
            };
            match closed.columns.get_mut(place) {
                Some(earlier) => earlier.append(&values, 0..values.rows()),
                None => closed.columns.push(values),
            }
        }
        Ok(())
    }

    /// No bar that ends at `now` or later has an earlier label than this.
    pub fn least_label(&self, now: i128) -> Option<i128> {
        let Cut::Grid(grid) = &self.cut else { return Some(now) };
        let now = i64::try_from(now).ok()?;
        let fresh = (!grid.is_universal || self.phases.is_empty()).then(|| grid.origin(now));
        let starts = self.phases.iter().copied().map(Some).chain(fresh);
        starts.map(|start| Some(grid.label(grid.reaching(start?, now)?).into())).min()?
    }

    /// The time or period after the last that an open bar covers.
    pub fn end(&self) -> Option<i128> {
        self.open.last().map(|cohort| i128::from(cohort.window.last) + 1)
    }

    /// Drops the open bars, and says how many there were.
    pub fn discard(&mut self) -> usize {
        let bars = self.open.iter().map(|cohort| cohort.whole().members.len()).sum();
        self.gone.extend(self.open.drain(..).filter(|cohort| cohort.committed.is_some()));
        bars
    }

    pub fn commit(&mut self, is_durable: bool) {
        self.gone.clear();
        let frees_keys = self.keys.slots() > self.most_keys && !self.has_origins();
        for cohort in &mut self.open {
            if cohort.log_slots.len() >= LOGGED_ROWS || frees_keys || !is_durable {
                cohort.fold_log();
            }
            cohort.committed = is_durable.then_some(cohort.log_slots.len());
        }
        if frees_keys {
            self.keep_open_keys();
        }
        self.keys.commit();
        self.committed_phases.clone_from(&self.phases);
    }

    fn keep_open_keys(&mut self) {
        let old = std::mem::take(&mut self.keys);
        let keys: Vec<_> = old.iter().map(|(key, _)| key).collect();
        for cohort in &mut self.open {
            cohort.sheet.renumber(|slot| self.keys.assign_framed(keys[slot as usize]));
        }
        self.most_keys = 4 * self.keys.slots() + SPARE_KEYS;
    }

    pub fn roll_back(&mut self) {
        self.open.append(&mut self.gone);
        self.open.retain_mut(|cohort| {
            let Some(rows) = cohort.committed else { return false };
            cohort.log.iter_mut().for_each(|column| column.truncate(rows));
            cohort.log_slots.truncate(rows);
            true
        });
        self.open.sort_by_key(|cohort| cohort.window);
        self.keys.roll_back();
        self.origins.truncate(self.keys.slots());
        self.phases.clone_from(&self.committed_phases);
    }

    pub fn heap_bytes(&self) -> usize {
        let cohort = |cohort: &Cohort| {
            cohort.sheet.heap_bytes() + cohort.log.iter().map(Vector::heap_bytes).sum::<usize>()
        };
        let keys = self.keys.heap_bytes() + size_of_val(&self.origins[..]);
        keys + self.open.iter().map(cohort).sum::<usize>()
    }
}
