//! A run that other sites share: it stops at each crossing, and takes in what they have sent.
//!
//! Invariant: a leg begins only when all that was sent to this site in the leg before is in its inbox.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use foldhash::HashMap;
use rowhash_core::{Result, Vector};
use rowhash_plan::Program;
use rowhash_plan::steps::{Placement, SpoolId};

use super::{Meters, Run, SMALL_ROWS_MAX};
use crate::host::{Charge, Host};
use crate::morsel::live_rows;
use crate::packet::{self, Header, Post};
use crate::route::{Route, Seat, Site, To};
use crate::spill::SpillFile;
use crate::spool::{Exchange, Sent};

pub struct Legs {
    route: Arc<Route>,
    site: Site,
    inbox: Arc<Inbox>,
    /// How many have ended.
    done: usize,
    /// By step and feed.
    tallies: HashMap<(usize, usize), Tally>,
}

/// How many rows an input has on the sites.
pub struct Tally {
    /// On each that comes before this one.
    pub before: Vec<u64>,
    pub own: u64,
    pub all: u64,
    /// The same on all sites.
    pub seed: u64,
}

/// What waits for a later leg, this site's own rows too.
pub struct Inbox {
    /// For each step.
    letters: Mutex<Vec<Letters>>,
    host: Arc<dyn Host>,
    charge: Charge,
}

#[derive(Default)]
struct Letters {
    rows: Vec<Sent>,
    bytes: usize,
    /// For rows that there was no room for, with the bytes written to it.
    file: Option<Arc<SpillFile>>,
    spilled: u64,
    /// A site, the rows of its counted feeds, and its seed.
    counts: Vec<(Site, Vec<u64>, u64)>,
}

impl Inbox {
    fn with<T>(&self, step: usize, change: impl FnOnce(&mut Letters) -> T) -> T {
        change(&mut self.letters.lock().unwrap_or_else(PoisonError::into_inner)[step])
    }

    fn add_rows(&self, step: usize, rows: impl IntoIterator<Item = Sent>) -> Result<()> {
        let mut bytes = 0;
        self.with(step, |letters| {
            letters.rows.extend(rows.into_iter().inspect(|sent| bytes += sent.chunk.bytes()));
            letters.bytes += bytes;
        });
        self.charge.add(bytes)
    }

    fn spill(&self, step: usize, sent: &mut Sent) -> Result<()> {
        let new_file = || self.charge.spill_file().into();
        let file = self.with(step, |letters| letters.file.get_or_insert_with(new_file).clone());
        let meters = Meters::new(0, self.charge.sibling());
        sent.spill(&file, self.host.interrupt(), &meters)?;
        self.with(step, |letters| letters.spilled += meters.spilled.into_inner());
        Ok(())
    }

    /// Takes a packet for `site`, unless it came from there.
    pub fn add(&self, program: &Program, site: Site, header: Header, columns: Vec<Vector>) -> Result<()> {
        match header {
            Header::Spool { from, .. } | Header::Counts { from, .. } if from == site => {}
            Header::Spool { step, rows, .. } if step < program.steps.len() => {
                let mut sent = Sent::received(rows, &program.steps[step].columns, columns)?;
                let (charge, bytes) = (&self.charge, sent.chunk.bytes());
                let is_answer = matches!(program.steps[step].placement, Placement::Answer { .. });
                if !charge.fits(bytes) && charge.bytes() + bytes > charge.working_bytes() && !is_answer {
                    self.spill(step, &mut sent)?;
                }
                self.add_rows(step, [sent])?;
            }
            Header::Counts { step, from, rows, seed } if step < program.steps.len() => {
                self.with(step, |letters| letters.counts.push((from, rows, seed)));
            }
            _ => return Err(packet::unexpected()),
        }
        Ok(())
    }
}

impl Legs {
    pub fn new(route: Arc<Route>, site: Site, host: &Arc<dyn Host>) -> (Box<Self>, Arc<Inbox>) {
        let letters = Mutex::new(route.stops.iter().map(|_| Letters::default()).collect());
        let inbox = Arc::new(Inbox { letters, host: host.clone(), charge: Charge::new(host) });
        (Box::new(Self { route, site, inbox: inbox.clone(), done: 0, tallies: HashMap::default() }), inbox)
    }

    pub fn seat(&self) -> Seat<'_> {
        Seat { route: &self.route, site: self.site }
    }

    pub fn tally(&self, step: usize, feed: usize) -> Option<&Tally> {
        self.tallies.get(&(step, feed))
    }

    fn add_up(&mut self, step: usize) -> Result<()> {
        let mut counts = self.inbox.with(step, |letters| std::mem::take(&mut letters.counts));
        counts.sort();
        let feeds = &self.route.stops[step].counted;
        if counts.len() != self.route.sites.count
            || counts.iter().any(|(_, rows, _)| rows.len() != feeds.len())
        {
            return Err(packet::unexpected());
        }
        let mut seeds = fastrand::Rng::with_seed(counts.iter().fold(0, |all, (.., seed)| all ^ seed));
        for (at, &feed) in feeds.iter().enumerate() {
            let mut before = Vec::from_iter(counts.iter().map(|(_, rows, _)| rows[at]));
            let (own, all) = (before[self.site], before.iter().sum());
            before.truncate(self.site);
            self.tallies.insert((step, feed), Tally { before, own, all, seed: seeds.u64(..) });
        }
        Ok(())
    }
}

impl Run {
    fn legs(&mut self) -> &mut Legs {
        self.legs.as_mut().expect("the run is a share")
    }

    /// Runs a leg that ends in a crossing. The caller's thread runs steps until it meets one that is not small.
    pub fn run_leg(&mut self, post: &Post) -> Result<()> {
        self.arrive()?;
        let (route, leg) = (self.legs().route.clone(), self.legs().done);
        let goes_on = |run: &Self| route.stops[run.next()].leg == leg;
        while goes_on(self) && self.is_next_small()? {
            self.advance(Some(post))?;
        }
        if goes_on(self) {
            self.host.clone().on_workers(&mut || {
                while goes_on(self) {
                    self.advance(Some(post))?;
                }
                Ok(())
            })?;
        }
        let stops = route.stops.iter().enumerate();
        let mut counted = stops.filter(|(_, stop)| stop.leg == leg + 1 && !stop.counted.is_empty());
        counted.try_for_each(|(at, stop)| self.tell_counts(at, &stop.counted, post))?;
        self.legs().done += 1;
        Ok(())
    }

    /// Runs a step whose spool is whole only in the next leg.
    pub(super) fn depart(&mut self, at: usize, post: Option<&Post>) -> Result<()> {
        let (started, meters) = (Instant::now(), self.meters());
        let post = post.expect("no step of the last leg crosses");
        let kept = self.fill(at, &meters, Some(post), false)?.take_sent();
        self.profile.steps[at].add(&meters.profile(started.elapsed()));
        drop(meters);
        self.legs().inbox.add_rows(at, kept)
    }

    fn tell_counts(&mut self, step: usize, feeds: &[usize], post: &Post) -> Result<()> {
        let meters = self.meters();
        let (context, all) = (self.context(&meters), &self.program.steps[step].feeds);
        let rows = Vec::from_iter(feeds.iter().map(|&feed| live_rows(&all[feed].input.relation, &context)));
        let (from, seed) = (self.legs().site, fastrand::u64(..));
        self.legs().inbox.with(step, |letters| letters.counts.push((from, rows.clone(), seed)));
        post(To::Others, packet::encode(&Header::Counts { step, from, rows, seed }, []))
    }

    /// Begins a leg: makes spools of what has crossed.
    pub fn arrive(&mut self) -> Result<()> {
        let (route, inbox, leg) = (self.legs().route.clone(), self.legs().inbox.clone(), self.legs().done);
        for (at, stop) in route.stops.iter().enumerate() {
            if stop.leg == leg && !stop.counted.is_empty() {
                self.legs().add_up(at)?;
            }
            if !stop.crosses || stop.leg + 1 != leg {
                continue;
            }
            let Letters { mut rows, bytes, spilled, .. } = inbox.with(at, std::mem::take);
            let (started, meters, mut spool) = (Instant::now(), self.meters(), None);
            let needs_workers = self.program.steps[at].placement.is_sorted()
                && rows.iter().map(|sent| sent.chunk.len() as u64).sum::<u64>() > SMALL_ROWS_MAX;
            let exchange = Exchange::new(SpoolId(at), &self.context(&meters), None);
            let mut finish = || exchange.finish(std::mem::take(&mut rows)).map(|made| spool = Some(made));
            if needs_workers { self.host.on_workers(&mut finish) } else { finish() }?;
            inbox.charge.subtract(bytes);
            meters.spilled.fetch_add(spilled, Relaxed);
            self.profile.steps[at].add(&meters.profile(started.elapsed()));
            drop(meters);
            self.replace(SpoolId(at), spool.expect("the host has called the work"))?;
        }
        Ok(())
    }
}
