//! Submits a request: once, repeatedly, or for the records of an import file.

use std::time::Instant;

use rowhash::utility::{Iterated, Iteration, RecordFormat, Records, Repeated, Using};
use rowhash::{Code, Error, Outcome, Piece, Result, Utility};

use super::response::Response;
use super::status::NOT_LOGGED_ON;
use super::{Bteq, Flow, Halt, messages};
use crate::cli::utility::{RecordFile, Words, lacking};

/// How often RETRY submits a request again that has lost a deadlock.
const RETRIES: usize = 3;

pub struct Import {
    pub name: String,
    pub file: RecordFile,
    pub format: RecordFormat,
}

/// What REPEAT has said of the next request.
#[derive(Clone, Copy)]
pub struct Repeat {
    /// `None` is until the records run out.
    pub requests: Option<u64>,
    pub records: Option<u64>,
    pub pack: Option<usize>,
}

#[derive(Default)]
struct Tally {
    accepted: u64,
    rejected: u64,
}

type Work<'a> = &'a mut dyn FnMut(&mut dyn Utility, &mut dyn FnMut(Piece) -> Result<()>) -> Result<()>;

impl Bteq<'_> {
    pub(super) fn request(&mut self, request: &str) -> Flow {
        if self.export.as_ref().is_some_and(|export| export.is_binary) {
            let hint = "Export a REPORT, or put .SET RECORDMODE OFF after the .EXPORT.";
            return Err(lacking(".EXPORT DATA in record mode").hint(hint).into());
        }
        let (repeat, started) = (self.repeat.take(), Instant::now());
        self.last_request = Some(request.into());
        if self.session.is_none() && self.logs_on_itself {
            self.log_on("")?;
        }
        if self.session.is_none() {
            self.log.alert(" *** Warning: You must log on before sending SQL requests.");
            self.status.raise(NOT_LOGGED_ON);
            return Ok(());
        }
        self.log.flush();
        let mut tally = Tally::default();
        let once = Repeat { requests: Some(1), records: None, pack: Some(1) };
        let flow = match Words::new(request).peek().is("USING") {
            true => self.import(request, repeat.unwrap_or(once), &mut tally),
            false => self.repeat_plain(request, repeat.unwrap_or(once), &mut tally),
        };
        if repeat.is_some() {
            let (Tally { accepted, rejected }, all) = (&tally, tally.accepted + tally.rejected);
            let totals =
                format!("Total number of statements: {all},  Accepted : {accepted},  Rejected : {rejected}");
            self.log.line(format_args!("\n *** {totals}"));
        }
        if self.shows_times {
            let seconds = started.elapsed().as_secs().max(1);
            let unit = if seconds == 1 { "second" } else { "seconds" };
            self.log.line(format_args!(" *** Total elapsed time was {seconds} {unit}."));
        }
        self.log.line("");
        flow
    }

    fn repeat_plain(&mut self, request: &str, repeat: Repeat, tally: &mut Tally) -> Flow {
        let endless =
            || Error::new(Code::Syntax, "REPEAT * and REPEAT RECS need a request that starts with USING");
        for _ in 0..repeat.requests.ok_or_else(endless)? {
            if !self.submit(request, None, tally, &mut |session, take| session.stream(request, take))? {
                break;
            }
        }
        Ok(())
    }

    /// Says whether a REPEAT goes on. `record` is the place of the one that it uses.
    fn submit(&mut self, request: &str, record: Option<String>, tally: &mut Tally, work: Work) -> Flow<bool> {
        let session = &mut **self.session.as_mut().expect("a request has a session");
        let mut retries = if self.retries && !session.in_transaction() { RETRIES } else { 0 };
        let delivered = loop {
            let mut response = Response::new(&self.style, request, self.export.as_ref(), &self.log);
            match work(session, &mut |piece| response.take(piece)) {
                Err(error)
                    if error.code() == Code::Deadlock && retries > 0 && is_one_transaction(request) =>
                {
                    retries -= 1;
                }
                Err(error) => break Err(error),
                Ok(()) => {
                    break response.deliver(
                        self.export.as_mut(),
                        &mut self.log,
                        self.is_quiet,
                        &mut self.status,
                    );
                }
            }
        };
        match delivered {
            Ok(echoes) => {
                tally.accepted += 1;
                echoes.iter().try_for_each(|command| self.echoed(command)).map(|()| true)
            }
            Err(error) => {
                tally.rejected += 1;
                let goes_on = !self.stops_repeat && error.code().is_about_values();
                self.fail(record.into_iter().fold(error, Error::within)).map(|()| goes_on)
            }
        }
    }

    fn import(&mut self, request: &str, repeat: Repeat, tally: &mut Tally) -> Flow {
        let Some(mut import) = self.import.take() else {
            let error =
                Error::new(Code::ParameterCount, "the request starts with USING, and no file is open");
            return self.fail(error.hint("Put .IMPORT VARTEXT before it."));
        };
        let flow = self.import_from(&mut import, request, repeat, tally);
        self.import = Some(import);
        flow
    }

    fn import_from(&mut self, import: &mut Import, request: &str, repeat: Repeat, tally: &mut Tally) -> Flow {
        let using = match Using::new(request, &import.format) {
            Ok(using) => using,
            Err(error) => return self.fail(error),
        };
        // Teradata too packs only changes to rows.
        let is_shared = using.only_changes_rows();
        let pack =
            if is_shared { repeat.pack.unwrap_or(self.pack).clamp(1, Iteration::RECORDS_MAX) } else { 1 };
        let (format, stops) = (import.format.clone(), self.status.stops(self.stops_repeat));
        let iteration = Iteration { request: request.into(), format, pack, stops };
        let by_requests = repeat.requests.map(|requests| requests.saturating_mul(pack as u64));
        let mut left = repeat.records.or(by_requests).unwrap_or(u64::MAX);
        let most = if is_shared { (Iteration::RECORDS_MAX / pack * pack) as u64 } else { 1 };
        while left > 0 {
            let (records, count) =
                match import.file.take(left.min(most), pack as u64, |line| !using.skips(line)) {
                    Ok(Some(taken)) => taken,
                    Ok(None) => {
                        self.log.line(" *** Warning: Out of data.");
                        if tally.accepted + tally.rejected == 0 {
                            self.status.succeed(None, 0);
                        }
                        break;
                    }
                    Err(error) => return self.fail(error),
                };
            left -= count;
            let goes_on = match is_shared {
                true => self.iterate(&iteration, &records, &import.name, tally)?,
                false => {
                    let place = format!("{}, line {}", import.name, records.first);
                    self.submit(request, Some(place), tally, &mut |session, take| {
                        session
                            .run_with_record(&iteration, &records)?
                            .into_iter()
                            .flat_map(pieces)
                            .try_for_each(take)
                    })?
                }
            };
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    fn iterate(
        &mut self,
        iteration: &Iteration,
        records: &Records,
        file: &str,
        tally: &mut Tally,
    ) -> Flow<bool> {
        let session = self.session.as_mut().expect("a request has a session");
        let Iterated { requests, has_stopped } = match session.iterate(iteration, records) {
            Ok(iterated) => iterated,
            Err(error) => return self.fail(error).map(|()| false),
        };
        for repeated in requests {
            match repeated {
                Repeated::Done { times, activities } => {
                    tally.accepted += times;
                    self.status.succeed(activities.last().copied(), 0);
                    let said = activities
                        .iter()
                        .map(|it| format!(" *** {}", messages::done(*it, &Default::default())));
                    let said = Vec::from_iter(said).join("\n");
                    (0..if self.is_quiet { 0 } else { times }).for_each(|_| self.log.line(&said));
                }
                Repeated::Failed { mut error, line, lines: (first, last) } => {
                    tally.rejected += 1;
                    if error.position().is_none() {
                        error = error.within(format_args!("{file}, line {line}"));
                    }
                    let failed = self.fail(error);
                    if first < last {
                        self.log.alert(format_args!(
                            "     Its whole pack, lines {first} to {last}, was rolled back."
                        ));
                    }
                    failed?;
                }
            }
        }
        Ok(!has_stopped)
    }

    /// Reports a request's failure.
    pub(super) fn fail(&mut self, error: Error) -> Flow {
        let (heading, is_too_severe) = (format!(" *** Failure {}", error.number()), self.status.fail(&error));
        let (error, repeats) = (self.located(error), self.log.repeats_errors);
        // What the script has declared harmless is no news to whoever started it.
        self.log.repeats_errors &= self.status.severity(&error) > 0;
        self.log.error(heading, &error);
        self.log.repeats_errors = repeats;
        if self.session.as_ref().is_some_and(|session| session.is_closed()) {
            self.session = None;
            self.status.raise(super::status::SEVERE);
        } else if is_too_severe {
            self.log.alert(" *** The error's severity is beyond MAXERROR.");
        } else {
            return Ok(());
        }
        Err(Halt::Exit(self.status.return_code().into()))
    }
}

/// Whether a failure leaves nothing of it.
fn is_one_transaction(request: &str) -> bool {
    !rowhash_sql::Lexer::new(request).any(|word| word.is_any("ET TRANSACTION COMMIT CALL EXEC EXECUTE"))
}

fn pieces(outcome: Outcome) -> Vec<Piece> {
    match outcome {
        Outcome::Done(activity) => vec![Piece::Done(activity)],
        Outcome::Rows(mut result) => {
            let chunks = std::mem::take(&mut result.chunks);
            [Piece::Start(result)].into_iter().chain(chunks.into_iter().map(Piece::Rows)).collect()
        }
    }
}
