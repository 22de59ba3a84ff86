//! One site's share of a program. It makes and takes packets, and knows nothing of how they travel.
//!
//! ```text
//! every site:    run_leg, crossing, run_leg, crossing, ... answer, answer, ... until None
//! coordinator:   also Answer::gather, which reads what each site's `answer` gave
//! ```
//!
//! Invariant, which the caller keeps: a site begins a leg, or its answer, only when its own leg before has
//! returned and it has received all that any site sent it in that leg.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rowhash_core::{Result, Rows, Vector};
use rowhash_plan::{Profile, Program};

use crate::answer::{Answer, Wave, own_bytes, part_columns};
use crate::host::{Charge, Host, Storage};
use crate::packet::{self, Header, PACKET_BYTES};
use crate::route::{Route, Site, To};
use crate::run::{Inbox, Legs, Run};

/// What the sites' [`Share::answer`] gave, as it reaches the coordinator.
pub trait Streams: Send {
    /// Waits for a site's next packet. `None` only if the site has given all, without an error.
    fn next(&mut self, site: Site) -> Result<Option<Vec<u8>>>;
}

pub struct Share {
    pub(crate) program: Arc<Program>,
    pub(crate) route: Arc<Route>,
    pub(crate) host: Arc<dyn Host>,
    site: Site,
    inbox: Arc<Inbox>,
    state: Mutex<State>,
}

#[derive(Default)]
pub(crate) enum State {
    Running(Box<Run>),
    Answering(Box<Answer>),
    /// The packets for the coordinator's tail, and then the profile.
    Sending(VecDeque<Vec<u8>>, Charge),
    /// The coordinator's, which has only its tail left to run.
    Waiting(Box<Run>),
    /// Also after an error.
    #[default]
    Ended,
}

impl Share {
    pub fn new(
        program: Arc<Program>,
        route: Arc<Route>,
        site: Site,
        storage: Arc<dyn Storage>,
        host: Arc<dyn Host>,
    ) -> Self {
        let (legs, inbox) = Legs::new(route.clone(), site, &host);
        let run = Run::new(program.clone(), storage, host.clone(), Some(legs));
        Self { program, route, host, site, inbox, state: State::Running(run.into()).into() }
    }

    /// Runs the leg before the next crossing. The workers call `send` as they make packets.
    pub fn run_leg(&self, send: &(dyn Fn(To, Vec<u8>) -> Result<()> + Sync)) -> Result<()> {
        let State::Running(mut run) = self.take_state() else { return Err(packet::unexpected()) };
        run.run_leg(send)?;
        *self.state() = State::Running(run);
        Ok(())
    }

    /// Takes a packet of any crossing, at any time.
    pub fn receive(&self, packet: &[u8]) -> Result<()> {
        let (header, columns) = packet::decode(packet)?;
        self.add(header, columns)
    }

    pub(crate) fn add(&self, header: Header, columns: Vec<Vector>) -> Result<()> {
        self.inbox.add(&self.program, self.site, header, columns)
    }

    /// After the last crossing: the packets of about the next `bytes` of rows, perhaps none, or `None` at the
    /// end. The coordinator's own rows stay here, for [`Answer::gather`].
    pub fn answer(&self, bytes: usize) -> Result<Option<Vec<Vec<u8>>>> {
        let (mut packets, wave) = (Vec::new(), Wave::Keep(bytes));
        let is_coordinator = self.site == self.route.sites.coordinator;
        let state = match self.take_state() {
            State::Running(run) if self.route.has_tail => self.run_before_tail(run)?,
            State::Running(mut run) => {
                run.arrive()?;
                let answer = Answer::of(*run, wave)?;
                packets
                    .extend(answer.sorted_rows().map(|rows| packet::encode(&Header::AnswerSize(rows), [])));
                State::Answering(answer.into())
            }
            State::Answering(mut answer) if !is_coordinator => {
                answer.compute(wave)?;
                State::Answering(answer)
            }
            State::Ended => return Ok(None),
            state => state,
        };
        *self.state() = match state {
            State::Answering(mut answer) if !is_coordinator => {
                self.pack(&mut answer, &mut packets)?;
                packets.extend(answer.profile().map(last_packet));
                if answer.profile().is_some() { State::Ended } else { State::Answering(answer) }
            }
            State::Sending(mut rest, charge) => {
                let mut room = bytes.max(1);
                while let Some(packet) = rest.pop_front_if(|_| room > 0) {
                    room = room.saturating_sub(packet.len());
                    charge.subtract(packet.len());
                    packets.push(packet);
                }
                if rest.is_empty() { State::Ended } else { State::Sending(rest, charge) }
            }
            state => state,
        };
        Ok((!is_coordinator).then_some(packets))
    }

    fn run_before_tail(&self, mut run: Box<Run>) -> Result<State> {
        let (packets, charge) = (Mutex::new(VecDeque::new()), Charge::new(&self.host));
        let keep = |_, packet: Vec<u8>| {
            charge.add(packet.len())?;
            packets.lock().expect("workers only push").push_back(packet);
            Ok(())
        };
        run.run_leg(&keep)?;
        if self.site == self.route.sites.coordinator {
            return Ok(State::Waiting(run));
        }
        keep(To::Others, last_packet(&run.profile))?;
        Ok(State::Sending(packets.into_inner().expect("workers only push"), charge))
    }

    /// Encodes all the rows that are ready. Few rows at a time are put together first.
    fn pack(&self, answer: &mut Answer, packets: &mut Vec<Vec<u8>>) -> Result<()> {
        let layouts = Vec::from_iter(
            part_columns(&self.program).iter().map(|&id| self.program.columns.data_type(id).layout()),
        );
        while let Some(columns) = answer.take_together(&layouts, PACKET_BYTES / 2) {
            let encode = |rows: std::ops::Range<usize>| {
                if rows.len() == columns[0].len() {
                    return packet::encode(&Header::Answer, &columns);
                }
                let rows = Rows::Range(rows.start as u32..rows.end as u32);
                packet::encode(
                    &Header::Answer,
                    &Vec::from_iter(columns.iter().map(|column| column.take(&rows))),
                )
            };
            let mut keep = |packet| {
                packets.push(packet);
                self.host.interrupt().check()
            };
            packet::cut(0..columns[0].len(), columns.iter().map(own_bytes).sum(), &encode, &mut keep)?;
        }
        Ok(())
    }

    pub(crate) fn take_state(&self) -> State {
        std::mem::take(&mut self.state())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn last_packet(profile: &Profile) -> Vec<u8> {
    packet::encode(&Header::Profile(profile.clone()), [])
}
