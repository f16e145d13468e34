//! Follows which of one key's rows are chosen, in logarithmic time for each row.

use super::ranked::{BEYOND, Entry, FIRST, Ranked, after};
use super::rows::{Queue, Role};
use super::{Plan, Span};
use crate::select::{Ties, Top};
use crate::stat::Dyadic;

#[derive(Clone)]
pub struct Chooser {
    /// Candidates from here on are not in `ranked`: most rows cost one comparison with this.
    bar: Entry,
    /// The entries less than this are chosen.
    pub edge: Entry,
    pub candidates: usize,
    pub chosen: usize,
    is_settled: bool,
    /// Its cut follows the top, before ties and before the one row that weights always allow.
    ranked: Ranked,
    /// The share of all weight less the weight below the cut, times the share's denominator.
    slack: Dyadic,
}

impl Plan {
    /// Where a row ranks, if it is a candidate.
    #[inline(always)]
    pub(super) fn entry(&self, row: &[u64], number: usize) -> Option<Entry> {
        if let Some(weight) = self.layout.field(Role::Weight) {
            weight.order(row)?;
        }
        let key = self.layout.field(Role::By)?.order(row)?;
        Some((if self.rule.ascending { key } else { !key }, self.tie_breaker(number as u64)))
    }

    /// Turns a row's number into its tie-breaker, and back.
    #[inline(always)]
    fn tie_breaker(&self, number: u64) -> u64 {
        if self.rule.ties == Ties::Latest { u64::MAX - 1 - number } else { number }
    }

    #[inline(always)]
    fn number(&self, entry: Entry) -> usize {
        self.tie_breaker(entry.1) as usize
    }

    /// How many candidates are worth ranking. With spares, a rescan of the window is rare; a large
    /// top ranks all, since each rescan costs the whole window.
    fn shortlist(&self, rows: &Queue) -> usize {
        match (self.rule.top, self.rule.ties, &self.span) {
            (_, Ties::All, _) | (_, _, Span::Cumulative) => usize::MAX,
            (Top::Count(count @ ..=1024), ..) => (2 * count + 8).max(rows.numbers.len() / 32),
            _ => usize::MAX,
        }
    }

    fn weight(&self, rows: &Queue, entry: Entry) -> Option<(Dyadic, i64, i64)> {
        let (Some(field), Top::Share(numerator, denominator)) =
            (self.layout.field(Role::Weight), self.rule.top)
        else {
            return None;
        };
        let weight = field.scalar(rows.row(self.number(entry), self.layout.stride))?;
        Some((weight.into(), numerator.into(), denominator.into()))
    }
}

impl Chooser {
    pub fn new(plan: &Plan, rows: &Queue) -> Self {
        let mut chooser = Self {
            bar: FIRST,
            edge: FIRST,
            candidates: 0,
            chosen: 0,
            is_settled: false,
            ranked: Ranked::default(),
            slack: Dyadic::default(),
        };
        rows.numbers.clone().for_each(|number| chooser.update(plan, rows, number, 1, |_, _| {}));
        chooser.refill(plan, rows);
        chooser
    }

    /// Takes in a row of `rows` if `sign` is 1, and lets it go if -1. `moved` hears of each row that
    /// is now chosen, or no longer, with such a sign.
    #[inline(always)]
    pub fn update(
        &mut self,
        plan: &Plan,
        rows: &Queue,
        number: usize,
        sign: i64,
        mut moved: impl FnMut(usize, i64),
    ) {
        let Some(entry) = plan.entry(rows.row(number, plan.layout.stride), number) else { return };
        self.candidates = self.candidates.wrapping_add_signed(sign as isize);
        if let Some((weight, numerator, denominator)) = plan.weight(rows, entry) {
            self.slack.add(
                &weight,
                sign * (numerator - denominator * i64::from(entry < self.ranked.cut)),
            );
        }
        if entry < self.bar {
            self.ranked.update(entry, sign);
            self.is_settled = false;
            if entry < self.edge {
                self.chosen = self.chosen.wrapping_add_signed(sign as isize);
                moved(number, sign);
            }
        }
    }

    /// Moves the edge to where the rule puts it.
    #[inline(always)]
    pub fn settle(&mut self, plan: &Plan, rows: &Queue, moved: impl FnMut(usize, i64)) {
        if !self.is_settled || self.ranked.below < plan.rule.top.of(self.candidates) {
            self.move_edge(plan, rows, moved);
        }
    }

    fn move_edge(&mut self, plan: &Plan, rows: &Queue, mut moved: impl FnMut(usize, i64)) {
        let is_weighted = plan.layout.field(Role::Weight).is_some();
        if is_weighted {
            self.balance(plan, rows);
        } else {
            let count = plan.rule.top.of(self.candidates);
            if self.ranked.size() < count {
                self.refill(plan, rows);
            }
            self.ranked.seek(count);
        }
        let edge = if plan.rule.ties == Ties::All || is_weighted {
            let last = self.ranked.previous().or_else(|| self.ranked.next());
            last.map_or(FIRST, |last| {
                if plan.rule.ties == Ties::All { (last.0, u64::MAX) } else { after(last) }
            })
        } else {
            self.ranked.cut
        };
        if edge != self.edge {
            let sign = if edge > self.edge { 1 } else { -1 };
            for entry in self.ranked.between(edge.min(self.edge), edge.max(self.edge)) {
                self.chosen = self.chosen.wrapping_add_signed(sign as isize);
                moved(plan.number(entry), sign);
            }
        }
        (self.edge, self.is_settled) = (edge, true);
        while self.ranked.size() > plan.shortlist(rows)
            && let Some(last) = self.ranked.pop()
        {
            self.bar = last;
        }
    }

    fn balance(&mut self, plan: &Plan, rows: &Queue) {
        let weigh = |slack: &mut Dyadic, entry, sign| {
            if let Some((weight, _, denominator)) = plan.weight(rows, entry) {
                slack.add(&weight, sign * denominator);
            }
        };
        while !self.slack.is_negative()
            && let Some(entry) = self.ranked.rise()
        {
            weigh(&mut self.slack, entry, -1);
        }
        while self.slack.is_negative()
            && let Some(entry) = self.ranked.fall()
        {
            weigh(&mut self.slack, entry, 1);
        }
    }

    /// Ranks the best candidates that are beyond the bar.
    #[cold]
    fn refill(&mut self, plan: &Plan, rows: &Queue) {
        let entries = rows
            .numbers
            .clone()
            .filter_map(|number| plan.entry(rows.row(number, plan.layout.stride), number));
        let mut entries: Vec<_> = entries.filter(|&entry| entry >= self.bar).collect();
        let room = plan.shortlist(rows) - self.ranked.size();
        self.bar = if entries.len() > room { *entries.select_nth_unstable(room).1 } else { BEYOND };
        entries.truncate(room);
        entries.sort_unstable();
        entries.into_iter().for_each(|entry| self.ranked.update(entry, 1));
    }

    /// Asks for what an arriving or expiring row will need.
    #[inline(always)]
    pub fn prefetch(&self, entry: Entry) {
        if entry < self.bar {
            self.ranked.prefetch();
        }
    }

    /// The numbers of the best `count` rows, or of all that are ranked.
    pub fn best(&self, plan: &Plan, count: usize) -> impl Iterator<Item = usize> {
        self.ranked.iter().take(count).map(|entry| plan.number(entry))
    }
}
