//! The coordinator's end of a program that several sites run: their answers as one.
//!
//! Invariant: the answer ends only after every site's stream has ended with its profile, so a site that
//! stops early is an error and never part of an answer.

use std::sync::Arc;

use rowhash_core::{Result, Vector};
use rowhash_plan::{Profile, Program};

use super::merge::Merge;
use super::{Answer, Wave, own_bytes};
use crate::host::Host;
use crate::packet::{self, Header};
use crate::route::Site;
use crate::share::{Share, State, Streams};

/// The coordinator computes this much of its own rows at a time.
const OWN_WAVE_BYTES: usize = 4 << 20;

/// The sites' parts of the answer.
pub struct Parts {
    streams: Box<dyn Streams>,
    /// Those whose streams have not ended.
    pub open: Vec<Site>,
    coordinator: Site,
    own: Option<Box<Answer>>,
    /// The rows of the sorted parts that have begun.
    pub size: usize,
    pub profile: Profile,
    bytes_received: u64,
}

pub enum Gathering {
    /// With the bytes that each site has given. The one with the fewest is next, so that all stay at work.
    InTurn(Parts, Vec<usize>),
    Merged(Parts, Box<Merge>),
}

impl Answer {
    /// Waits for the sites, and computes a first wave. `share` is the coordinator's. The caller must not be
    /// one of the host's workers.
    pub fn gather(share: Arc<Share>, mut streams: Box<dyn Streams>, wave: Wave) -> Result<Self> {
        let (route, program) = (&share.route, &share.program);
        let coordinator = route.sites.coordinator;
        if streams.next(coordinator)?.is_some() {
            return Err(packet::unexpected());
        }
        let open = (0..route.sites.count).filter(|&site| route.involves(site)).collect();
        let profile = Profile { steps: vec![Default::default(); program.steps.len()] };
        let mut parts = Parts { streams, open, coordinator, own: None, size: 0, profile, bytes_received: 0 };
        match share.take_state() {
            State::Waiting(mut run) => {
                parts.open.retain(|&site| site != coordinator);
                while let Some(&site) = parts.open.first() {
                    if let Some((header, columns)) = parts.next_packet(site)? {
                        share.add(header, columns)?;
                    }
                }
                run.arrive()?;
                let mut answer = Self::of(*run, wave)?;
                answer.profile.add_site(&parts.profile);
                Ok(answer)
            }
            State::Answering(own) => {
                (parts.size, parts.own) = (own.sorted_rows().unwrap_or(0), Some(own));
                Self::of_gathering(Gathering::new(parts, program, &share.host), share.host.clone(), wave)
            }
            _ => Err(packet::unexpected()),
        }
    }
}

impl Parts {
    /// `None` once the site's stream has ended.
    fn next_packet(&mut self, site: Site) -> Result<Option<(Header, Vec<Vector>)>> {
        let packet = self.streams.next(site)?.ok_or_else(packet::unexpected)?;
        match packet::decode(&packet)? {
            (Header::Profile(_), _) if self.streams.next(site)?.is_some() => Err(packet::unexpected()),
            (Header::Profile(profile), _) => {
                self.end(site, &profile);
                Ok(None)
            }
            (header, columns) => {
                self.bytes_received += if matches!(header, Header::Answer) { packet.len() as u64 } else { 0 };
                Ok(Some((header, columns)))
            }
        }
    }

    fn end(&mut self, site: Site, profile: &Profile) {
        self.open.retain(|&open| open != site);
        self.profile.add_site(profile);
        let last = self.profile.steps.last_mut().expect("a program has a step");
        last.bytes_sent += std::mem::take(&mut self.bytes_received);
    }

    /// An open site's next rows, or `None` at their end.
    pub fn next(&mut self, site: Site) -> Result<Option<Vec<Vector>>> {
        if let Some(own) = self.own.as_mut().filter(|_| site == self.coordinator) {
            loop {
                if let Some((columns, _)) = own.take() {
                    return Ok(Some(columns));
                } else if let Some(profile) = own.profile().cloned() {
                    self.end(site, &profile);
                    return Ok(None);
                }
                own.compute(Wave::Keep(OWN_WAVE_BYTES))?;
            }
        }
        loop {
            match self.next_packet(site)? {
                None => return Ok(None),
                Some((Header::AnswerSize(rows), _)) => self.size += rows,
                Some((Header::Answer, columns)) if !columns.is_empty() => return Ok(Some(columns)),
                Some(_) => return Err(packet::unexpected()),
            }
        }
    }
}

impl Gathering {
    fn new(parts: Parts, program: &Arc<Program>, host: &Arc<dyn Host>) -> Self {
        if program.steps.last().is_some_and(|step| step.is_streamed()) {
            let given = vec![0; parts.open.last().map_or(0, |site| site + 1)];
            return Self::InTurn(parts, given);
        }
        let merge = Merge::new(program.clone(), &parts.open, host);
        Self::Merged(parts, merge.into())
    }

    /// The next rows, of which there is at least one, or `None` at the end.
    pub fn next(&mut self) -> Result<Option<Vec<Vector>>> {
        match self {
            Self::InTurn(parts, given) => {
                while let Some(&site) = parts.open.iter().min_by_key(|&&site| given[site]) {
                    if let Some(columns) = parts.next(site)? {
                        given[site] += columns.iter().map(own_bytes).sum::<usize>();
                        return Ok(Some(columns));
                    }
                }
                Ok(None)
            }
            Self::Merged(parts, merge) => merge.next(parts),
        }
    }

    pub fn take_profile(&mut self) -> Profile {
        let (Self::InTurn(parts, _) | Self::Merged(parts, _)) = self;
        std::mem::take(&mut parts.profile)
    }
}
