//! The advisor's two kinds of advice.
//!
//! Invariant: one piece of advice is worked out at a time, since its memory is outside the database's budget.

use rowhash_advisor::design::{self, Workload};
use rowhash_advisor::keys::{self, Options};
use rowhash_core::{Code, Error, Result};
use rowhash_engine::Session;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Answer, Call};
use super::tables::Name;

const PROGRAM: &str = "rowhash console advisor";
/// Besides the table's own index and the one that was asked for.
const CANDIDATES_MAX: usize = 100;

#[derive(Deserialize)]
pub struct Keys {
    #[serde(flatten)]
    name: Name,
    amps: Option<usize>,
    /// One more candidate.
    key: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub struct Design {
    /// Without it, the requests in the query log.
    workload: Option<String>,
}

pub async fn keys(call: Call<Keys>) -> Answer {
    in_turn(call, |session, Keys { name, amps, key }| {
        let options = Options { amps, keys: Vec::from_iter(key), ..Options::default() };
        let mut advice = keys::advise_table(session, Some(&name.database), &name.table, &options)?;
        let (count, mut rank) = (advice.candidates.len(), 0);
        advice.candidates.retain(|candidate| {
            rank += 1;
            rank <= CANDIDATES_MAX || candidate.current || candidate.is_asked_for
        });
        Ok(json!({ "advice": advice, "count": count }))
    })
    .await
}

pub async fn design(call: Call<Design>) -> Answer {
    in_turn(call, |session, Design { workload }| {
        let workload =
            workload.map_or_else(|| Workload::logged(session), |script| Ok(Workload::parse(&script)))?;
        Ok(json!(design::advise(session, &workload)?))
    })
    .await
}

async fn in_turn<T: Send + 'static>(call: Call<T>, advise: fn(&mut Session, T) -> Result<Value>) -> Answer {
    let turn = call.console.advisor.clone().try_lock_owned().map_err(|_| {
        Error::new(Code::InUse, "the advisor is at work on other advice")
            .hint("Try again when that has ended.")
    })?;
    call.beside(Some(PROGRAM), move |session, input| {
        let _turn = turn;
        advise(session, input)
    })
    .await
}
