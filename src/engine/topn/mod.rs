//! The TopN methods as a live operator.
//!
//! A key's state is its rows in the running. Since a result depends only on the chosen rows, each
//! batch takes whichever is cheaper, [`replay`] or [`follow`], and gives the same bits.

mod chooser;
mod follow;
mod ranked;
mod replay;
mod results;
mod rows;
mod summary;

use std::sync::Arc;

use fearless_simd::Level;
use follow::Follower;
use results::Records;
use rows::{Field, Queue, Table};
pub use rows::{Format, Layout, Role};

use super::snapshot::{self, Damage};
use super::vector::Vector;
use super::{Operator, Refusal, Slot};
use crate::error::Fault;
use crate::select::Rule;
use crate::stat::Statistic;

/// Gives, for each time, the latest that is outside the window ending there, if there is one.
pub type Horizons = Arc<dyn Fn(&[i128]) -> Result<Vec<Option<i128>>, String> + Send + Sync>;

#[derive(Clone)]
pub enum Span {
    Rows(usize),
    Time(Horizons),
    Cumulative,
}

#[derive(Clone)]
pub enum Product {
    /// One output for each.
    Statistics(Vec<Statistic>),
    /// Two outputs: the lengths, and the items, which are positions if there are no values.
    Lists,
}

#[derive(Clone)]
pub struct Plan {
    pub span: Span,
    pub rule: Rule,
    pub product: Product,
    pub layout: Layout,
    pub level: Level,
    pub most_list_items: u64,
}

impl Plan {
    fn values(&self) -> &Field {
        self.layout.field(Role::Value).expect("a statistic has values")
    }
}

#[derive(Clone, Default)]
struct Key {
    rows: Queue,
    follower: Option<Follower>,
}

/// What every row of a key touches, apart from the rest so that it stays in the cache.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
struct Progress {
    rows_seen: u64,
    latest_time: Option<i128>,
}

#[derive(Clone)]
pub struct TopN {
    plan: Plan,
    keys: Vec<Key>,
    progress: Vec<Progress>,
    /// `u32::MAX` between batches.
    run_of_slot: Vec<u32>,
    packed: Vec<u64>,
    table: Table,
    records: Records,
}

/// Rows that have passed the checks.
struct Batch<'a> {
    slots: &'a [Slot],
    packed: &'a [u64],
    blobs: Option<&'a Vector>,
    horizons: Vec<Option<i128>>,
}

impl Batch<'_> {
    #[inline(always)]
    fn blob(&self, row: usize) -> Option<&[u8]> {
        self.blobs.map(|blobs| blobs.bytes(row))
    }

    fn refusal(&self, plan: &Plan, fault: Fault) -> Refusal {
        let row = if let Fault::SumOverflow { output } = fault { output } else { 0 };
        Refusal::Data {
            fault,
            position: rows::position(&self.packed[row * plan.layout.stride..]),
            earlier: 0,
        }
    }
}

impl TopN {
    pub fn new(plan: Plan) -> Self {
        let (keys, progress, run_of_slot, packed, table, records) = Default::default();
        Self { plan, keys, progress, run_of_slot, packed, table, records }
    }

    /// Numbers the rows within their keys, checks their times and weights, and finds their horizons.
    fn admit(&mut self, slots: &[Slot], packed: &mut [u64]) -> Result<Vec<Option<i128>>, Refusal> {
        let (layout, mut times) = (&self.plan.layout, Vec::new());
        for (row, (&slot, words)) in
            slots.iter().zip(packed.chunks_exact_mut(layout.stride)).enumerate()
        {
            let Progress { rows_seen, latest_time } = &mut self.progress[slot as usize];
            let refuse = |fault, earlier| Refusal::Data { fault, position: *rows_seen, earlier };
            if let Some(field) = layout.field(Role::Time) {
                let time = field.order(words).ok_or_else(|| refuse(Fault::NullTime { row }, 0))?;
                if let Some(earlier) = latest_time.replace(time).filter(|&earlier| time < earlier) {
                    return Err(refuse(
                        Fault::TimeStepsBack { row },
                        earlier ^ if field.format.unsigned { i128::MIN } else { 0 },
                    ));
                }
                times.push(time);
            }
            if layout.has_bad_weight(words) {
                return Err(refuse(Fault::NegativeOrInfiniteWeight { row }, 0));
            }
            rows::set_position(words, *rows_seen);
            *rows_seen += 1;
        }
        match &self.plan.span {
            Span::Time(horizons) => horizons(&times).map_err(Refusal::Message),
            _ => Ok(Vec::new()),
        }
    }

    fn advance(
        &mut self,
        slots: &[Slot],
        inputs: &[&Vector],
        outputs: Option<&mut Vec<Vector>>,
    ) -> Result<(), Refusal> {
        let mut packed = std::mem::take(&mut self.packed);
        self.plan.layout.pack(inputs, &mut packed);
        let horizons = self.admit(slots, &mut packed)?;
        let batch = Batch {
            slots,
            packed: &packed,
            blobs: self.plan.layout.blob_input().map(|input| inputs[input]),
            horizons,
        };
        self.records.reset(&self.plan, slots.len());
        match (self.runs_to_replay(slots, outputs.is_none()), outputs) {
            (Some(runs), outputs) => self.replay(&batch, &runs, outputs)?,
            (_, outputs) => self.follow(&batch, outputs.unwrap_or(&mut Vec::new()))?,
        }
        self.packed = packed;
        Ok(())
    }
}

impl Operator for TopN {
    fn run(
        &mut self,
        slots: &[Slot],
        inputs: &[&Vector],
        outputs: &mut Vec<Vector>,
    ) -> Result<(), Refusal> {
        self.advance(slots, inputs, Some(outputs))?;
        if let Product::Statistics(_) = self.plan.product {
            self.records.unpack(&self.plan, outputs);
        }
        Ok(())
    }

    fn rerun(&mut self, slots: &[Slot], inputs: &[&Vector]) {
        self.advance(slots, inputs, None).expect("these rows were accepted before");
    }

    fn can_refuse(&self) -> bool {
        let sums_integers = self
            .plan
            .statistics()
            .iter()
            .any(|statistic| matches!(statistic, Statistic::IntegerSum(_)));
        let checks_rows =
            [Role::Time, Role::Weight].iter().any(|&role| self.plan.layout.field(role).is_some());
        sums_integers || checks_rows || matches!(self.plan.product, Product::Lists)
    }

    fn grow(&mut self, slots: usize) {
        if slots > self.keys.len() {
            self.keys.resize_with(slots, Key::default);
            self.progress.resize(slots, Progress::default());
            self.run_of_slot.resize(slots, u32::MAX);
        }
    }

    fn forget(&mut self, slots: &[Slot]) {
        for &slot in slots {
            (self.keys[slot as usize], self.progress[slot as usize]) = Default::default();
        }
    }

    fn weight(&self) -> usize {
        16 * self.keys.len() + self.history()
    }

    fn history(&self) -> usize {
        self.keys.iter().map(|key| key.rows.numbers.len()).sum()
    }

    fn duplicate(&self) -> Box<dyn Operator> {
        let keys =
            self.keys.iter().map(|key| Key { rows: key.rows.clone(), follower: None }).collect();
        Box::new(Self {
            keys,
            progress: self.progress.clone(),
            run_of_slot: self.run_of_slot.clone(),
            ..Self::new(self.plan.clone())
        })
    }

    fn save(&mut self, slots: usize) -> Vec<u8> {
        self.grow(slots);
        let stride = self.plan.layout.stride;
        let states = self.progress.iter().zip(&self.keys[..slots]).map(|(progress, key)| {
            let (mut all, mut needed) = (Table::default(), Table::default());
            key.rows.copy_into(&mut all, stride);
            replay::in_the_running(&self.plan, &all, 0..key.rows.numbers.len())
                .copy_into(&mut needed, stride);
            (progress, needed)
        });
        snapshot::encode(&states.collect::<Vec<_>>())
    }

    fn load(&mut self, bytes: &[u8]) -> Result<(), Damage> {
        let states: Vec<(Progress, Table)> = snapshot::decode(bytes)?;
        if !states.iter().all(|(_, table)| self.plan.layout.fits(table)) {
            return Err(Damage::CutOrChanged);
        }
        *self = Self::new(self.plan.clone());
        self.grow(states.len());
        for (slot, (progress, table)) in states.into_iter().enumerate() {
            (self.progress[slot], self.keys[slot].rows) =
                (progress, Queue::new(table, self.plan.layout.stride));
        }
        Ok(())
    }
}

/// Spells out the usual lengths, for which a call to `memcpy` costs more than the copy.
#[inline(always)]
fn copy_words(from: &[u64], into: &mut [u64]) {
    match (from, into) {
        (&[a, b], [x, y]) => (*x, *y) = (a, b),
        (&[a, b, c], [x, y, z]) => (*x, *y, *z) = (a, b, c),
        (from, into) => into.copy_from_slice(from),
    }
}
