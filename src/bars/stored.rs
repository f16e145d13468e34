//! Open bars in a snapshot, with each aggregate's state under its fingerprint.

mod regroup;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::{Bars, Window};
use crate::plan::{Fingerprint, NodeId, Plan};
use crate::snapshot::{Damage, Refusal};

#[derive(Default, Serialize, Deserialize)]
pub struct StoredBars {
    pub fingerprint: Fingerprint,
    phases: Vec<i64>,
    origins: Vec<(Vec<u8>, usize, i64)>,
    cohorts: Vec<StoredCohort>,
}

#[derive(Serialize, Deserialize)]
struct StoredCohort {
    window: Window,
    keys: Vec<Vec<u8>>,
    /// Each has a state for each key.
    summaries: Vec<(Fingerprint, Vec<Vec<u8>>)>,
}

impl StoredBars {
    /// The state of one aggregate in each bar of a window.
    fn states(&self, window: Window, aggregate: Fingerprint) -> Option<HashMap<&[u8], &[u8]>> {
        let cohort = self.cohorts.iter().find(|cohort| cohort.window == window)?;
        let (_, states) = cohort.summaries.iter().find(|(known, _)| *known == aggregate)?;
        Some(cohort.keys.iter().zip(states).map(|(key, state)| (&key[..], &state[..])).collect())
    }
}

impl Bars {
    fn summarised(&self) -> Vec<NodeId> {
        let results = self.results.iter().zip(&self.bounds);
        results.filter(|(_, bound)| bound.is_none()).map(|(&node, _)| node).collect()
    }

    pub fn stored(&self, plan: &Plan) -> StoredBars {
        let (keys, nodes) =
            (self.keys.iter().map(|(key, _)| key).collect::<Vec<_>>(), self.summarised());
        let cohorts = self.open.iter().map(|cohort| {
            let mut sheet = cohort.whole();
            let summaries = nodes.iter().zip(&mut sheet.summaries);
            let summaries = summaries
                .map(|(&node, (summary, _))| (plan.nodes[node].fingerprint, summary.save()));
            StoredCohort {
                window: cohort.window,
                summaries: summaries.collect(),
                keys: sheet.members.iter().map(|&slot| keys[slot as usize].to_vec()).collect(),
            }
        });
        let origins = keys.iter().zip(&self.origins);
        StoredBars {
            fingerprint: plan.nodes[self.node].fingerprint,
            phases: self.phases.clone(),
            origins: origins.map(|(key, &(phase, start))| (key.to_vec(), phase, start)).collect(),
            cohorts: cohorts.collect(),
        }
    }

    /// Takes what `stored` lacks from `donor`, or starts it with no rows if that `is_cold`.
    /// Returns the aggregates that neither has.
    pub fn restore(
        &mut self,
        plan: &Plan,
        stored: &StoredBars,
        donor: Option<&StoredBars>,
        is_cold: bool,
    ) -> Result<Vec<NodeId>, Refusal> {
        let damaged = || Refusal::Damaged(Damage::CutOrChanged);
        self.phases.clone_from(&stored.phases);
        for (key, phase, start) in &stored.origins {
            self.keys.assign_framed(key);
            self.origins.push((*phase, *start));
        }
        let (nodes, mut missing) = (self.summarised(), Vec::new());
        for StoredCohort { window, keys, summaries } in &stored.cohorts {
            let mut cohort = self.cohort(*window);
            cohort
                .sheet
                .enter(&keys.iter().map(|key| self.keys.assign_framed(key)).collect::<Vec<_>>());
            if cohort.sheet.members.len() != keys.len() {
                return Err(damaged());
            }
            for (&node, (summary, _)) in nodes.iter().zip(&mut cohort.sheet.summaries) {
                let fingerprint = plan.nodes[node].fingerprint;
                let states = match (stored.states(*window, fingerprint), donor) {
                    (Some(states), _) => states,
                    _ if is_cold => continue,
                    (_, None) => {
                        missing.push(node);
                        continue;
                    }
                    // What both have shows whether the history covers the whole of each bar.
                    (_, Some(donor)) => {
                        let agrees = |(known, _): &(Fingerprint, _)| {
                            let theirs = donor.states(*window, *known);
                            theirs.is_none() || theirs == stored.states(*window, *known)
                        };
                        let states = donor.states(*window, fingerprint);
                        states
                            .filter(|_| summaries.iter().all(agrees))
                            .ok_or(Refusal::ShortHistory)?
                    }
                };
                for (bar, key) in (0..).zip(keys) {
                    let state = states.get(&key[..]).ok_or(Refusal::ShortHistory)?;
                    summary.load(bar, state).ok_or_else(damaged)?;
                }
            }
            self.open.push(cohort);
        }
        let is_whole = !self.has_origins() || self.origins.len() == self.keys.slots();
        is_whole.then_some(missing).ok_or_else(damaged)
    }
}
