//! Works out a [`Route`].

use rowhash_core::{Lifetime, RowHash};
use rowhash_plan::Program;
use rowhash_plan::steps::{Feed, Input, Numbering, Operator, Placement, Relation, Step};

use super::{Crossing, Delivery, Reach, Route, Sites, Stop};

/// The coordinator finishes this many rows alone in about the time that a crossing takes.
const GATHERED_ROWS_MAX: f64 = 16_384.0;

pub fn route(program: &Program, sites: Sites) -> Route {
    let count = program.steps.len();
    let draft = Draft { program, sites: &sites, stops: Vec::new() };
    if let Reach::One(hub) = draft.reach_of_all_rows() {
        let (runs_on, delivery) = (Reach::One(hub), Delivery::Site(hub));
        let stops = vec![Stop { runs_on, delivery, crosses: false, leg: 0, counted: Vec::new() }; count];
        return Route {
            sites,
            hub,
            stops,
            order: (0..count).collect(),
            crossings: Vec::new(),
            has_tail: false,
        };
    }
    assert!(program.is_spread, "a plan for one node has rows on several");
    over_all_sites(program, sites)
}

pub fn over_all_sites(program: &Program, sites: Sites) -> Route {
    let stops = Draft { program, sites: &sites, stops: Vec::new() }.stops();
    let (count, hub) = (stops.len(), sites.coordinator);
    let mut order = Vec::from_iter(0..count);
    order.sort_by_key(|&at| stops[at].leg);
    let last_leg = stops[count - 1].leg;
    let deliveries =
        |leg| stops.iter().filter(move |stop| stop.crosses && stop.leg == leg).map(|stop| stop.delivery);
    let has_tail = last_leg > 0
        && stops.iter().all(|stop| stop.leg < last_leg || stop.runs_on == Reach::One(hub))
        && deliveries(last_leg - 1).all(|delivery| delivery == Delivery::Site(hub));
    let crossing = |leg| match deliveries(leg).all(|delivery| delivery == Delivery::Everywhere) {
        true => Crossing::Broadcast,
        false => Crossing::Shuffle,
    };
    let crossings = (0..last_leg - usize::from(has_tail)).map(crossing).collect();
    Route { sites, hub, stops, order, crossings, has_tail }
}

struct Draft<'a> {
    program: &'a Program,
    sites: &'a Sites,
    stops: Vec<Stop>,
}

/// `None` if there are none.
fn union(reaches: impl IntoIterator<Item = Reach>) -> Option<Reach> {
    reaches.into_iter().reduce(|a, b| if a == b { a } else { Reach::All })
}

fn spool_of(input: &Input) -> Option<usize> {
    if let Relation::Spool(spool) = input.relation { Some(spool.0) } else { None }
}

impl Draft<'_> {
    fn hub(&self) -> Reach {
        Reach::One(self.sites.coordinator)
    }

    /// Where the tables and listings are.
    fn reach_of_all_rows(&self) -> Reach {
        let is_table = |input: &Input| matches!(input.relation, Relation::Table(_));
        let inputs = self.program.steps.iter().flat_map(|step| {
            // A table that is merged with tables is read only where their rows are.
            let only_feeds = step.feeds.iter().all(|feed| is_table(&feed.input));
            step.inputs().take(if only_feeds { step.feeds.len() } else { usize::MAX })
        });
        let stored = inputs.filter(|input| is_table(input) || matches!(input.relation, Relation::Values(..)));
        union(stored.map(|input| self.reach(input))).unwrap_or(self.hub())
    }

    /// Where an input's rows may be.
    fn reach(&self, input: &Input) -> Reach {
        match &input.relation {
            Relation::Table(access) if access.table.lifetime == Lifetime::Permanent => {
                let map = self.program.amp_map.of(&access.table);
                let site = |amp: rowhash_core::AmpId| Reach::One(self.sites.of_amps[amp.index()]);
                match access.row_hash() {
                    Some(hash) => site(map.amp_of(RowHash(hash))),
                    None => union(map.amps().map(site)).expect("a table has an AMP"),
                }
            }
            Relation::OneRow | Relation::Values(..) | Relation::Table(_) => self.hub(),
            Relation::Spool(spool) => match self.stops[spool.0] {
                Stop { delivery: Delivery::Stay, runs_on, .. } => runs_on,
                Stop { delivery: Delivery::Site(site), .. } => Reach::One(site),
                _ => Reach::All,
            },
        }
    }

    fn stops(mut self) -> Vec<Stop> {
        let steps = &self.program.steps;
        let mut users = vec![Vec::new(); steps.len()];
        for (at, step) in steps.iter().enumerate() {
            step.spools_used().for_each(|spool| users[spool.0].push(at));
        }
        for (step, is_gathered) in steps.iter().zip(self.gathered(&users)) {
            let runs_on =
                union(step.feeds.iter().map(|feed| self.reach(&feed.input))).expect("it has a feed");
            let delivery = match step.placement {
                _ if is_gathered => Delivery::Site(self.sites.coordinator),
                Placement::Duplicated => Delivery::Everywhere,
                Placement::Hashed { .. } => Delivery::ByAmp,
                _ => Delivery::Stay,
            };
            let counted = (0..step.feeds.len()).filter(|&at| self.is_counted(step, at)).collect();
            self.stops.push(Stop { runs_on, delivery, crosses: false, leg: 0, counted });
        }
        let mut ready = Vec::with_capacity(steps.len());
        for (at, step) in steps.iter().enumerate() {
            let feeds =
                |&user: &usize| steps[user].feeds.iter().any(|feed| spool_of(&feed.input) == Some(at));
            let reach = union(users[at].iter().map(|&user| self.stops[user].runs_on));
            let stop = &mut self.stops[at];
            // A right side is needed only where its left side is.
            if let Some(Reach::One(site)) =
                reach.filter(|_| step.placement.moves() && !users[at].iter().any(feeds))
            {
                stop.delivery = Delivery::Site(site);
            }
            stop.crosses = match stop.delivery {
                Delivery::Stay => false,
                Delivery::ByAmp => step.placement.moves(),
                Delivery::Site(site) => stop.runs_on != Reach::One(site),
                Delivery::Everywhere => true,
            };
            let waits_for = match step.placement {
                Placement::Answer { .. } => ready.iter().copied().max(),
                _ => step.spools_used().map(|spool| ready[spool.0]).max(),
            };
            stop.leg = waits_for.unwrap_or(0) + usize::from(!stop.counted.is_empty());
            ready.push(stop.leg + usize::from(stop.crosses));
        }
        self.stops
    }

    /// For each step, whether all its rows go to the hub.
    fn gathered(&self, users: &[Vec<usize>]) -> Vec<bool> {
        let steps = &self.program.steps;
        let has_no_key =
            |step: &Step| matches!(&step.placement, Placement::Hashed { key, .. } if key.is_empty());
        let mut gathered = Vec::from_iter(steps.iter().map(has_no_key));
        for (at, step) in steps.iter().enumerate().rev() {
            if let Placement::Round { seed } = step.placement {
                gathered[seed.0] = true;
                for repeated in self.program.repeated_steps(seed, at) {
                    gathered[repeated] = true;
                    for input in steps[repeated].inputs() {
                        assert!(!matches!(input.relation, Relation::Table(_)), "rounds read only spools");
                        let spool =
                            spool_of(input).filter(|&spool| steps[spool].placement != Placement::Duplicated);
                        spool.into_iter().for_each(|spool| gathered[spool] = true);
                    }
                }
            }
            // Few rows that are on their way to the hub anyway are not worth a crossing of their own.
            if let Some(spool) = spool_of(&step.feeds[0].input)
                && (gathered[at] || matches!(step.placement, Placement::Answer { .. }))
                && step.inputs().count() == 1
                && users[spool] == [at]
                && steps[spool].placement.moves()
                && steps[spool].estimated_rows <= GATHERED_ROWS_MAX
            {
                gathered[spool] = true;
            }
        }
        gathered
    }

    /// Whether an operator must know how many rows a feed has on each site.
    fn is_counted(&self, step: &Step, at: usize) -> bool {
        let Feed { input, operators } = &step.feeds[at];
        let first = operators.first().or(step.operators.first());
        matches!(first, Some(Operator::Sample(_) | Operator::Number(Numbering::Consecutive, _)))
            && self.reach(input) == Reach::All
    }
}
