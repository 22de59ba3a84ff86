//! Sessions, past requests and nodes. They come from the DBC views, which decide what the user may see.

use rowhash_core::Result;
use rowhash_core::rights::Rights;
use rowhash_engine::Session;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::call::{Answer, Call};
use super::script::shown;

/// Busy ones come first, so that they are never left out.
const SESSIONS: &str = "SELECT TOP 500 SessionNo, UserName, ClientProgramName, ClientIpAddress, State, \
    InTransaction, Encrypted, NodeNo, LogonDateTime, RequestNum, QueryID, RequestStartTime, RequestText, \
    CURRENT_TIMESTAMP AS Seen FROM DBC.SessionInfoV ORDER BY CASE State WHEN 'IDLE' THEN 1 ELSE 0 END, SessionNo";
const LOG: &str = "SELECT TOP 100 QueryID, SessionID, UserName, StartTime, ElapsedTime, ErrorCode, ErrorText, \
    NumResultRows, NumChangedRows, NumRowsMoved, NumOfActiveAMPs, AMPRows, Skew, QueryText FROM DBC.QryLogV";

#[derive(Deserialize)]
pub struct Request {
    session: u32,
    query: u64,
}

#[derive(Deserialize)]
#[serde(tag = "order", rename_all = "lowercase")]
pub enum Order {
    Latest,
    Slowest,
    Moved,
}

/// An object of texts for each row.
fn records(session: &mut Session, query: &str) -> Result<Value> {
    let mut request = session.prepare(query)?;
    let (result, mut records) = (session.query(&mut request, &[])?, Vec::new());
    for chunk in &result.chunks {
        records.extend((0..chunk[0].len()).map(|row| {
            let fields = chunk.iter().zip(&*result.columns);
            Map::from_iter(fields.map(|(vector, (name, of))| (name.clone(), shown(vector, row, *of).into())))
        }));
    }
    Ok(records.into())
}

pub async fn sessions(call: Call) -> Answer {
    call.beside(None, |session, _| records(session, SESSIONS)).await
}

pub async fn cancel(call: Call<Request>) -> Answer {
    call.beside(None, |own, Request { session, query }| {
        own.cancel_request(session, query).map(|()| json!({}))
    })
    .await
}

pub async fn log(call: Call<Order>) -> Answer {
    call.beside(None, |session, order| {
        let column = match order {
            Order::Latest => "QueryID",
            Order::Slowest => "ElapsedTime",
            Order::Moved => "NumRowsMoved",
        };
        records(session, &format!("{LOG} ORDER BY {column} DESC"))
    })
    .await
}

pub async fn nodes(call: Call) -> Answer {
    call.beside(None, |session, _| {
        let database = session.database().clone();
        let memory =
            json!({ "limit": database.memory_bytes(), "reserved": database.memory_bytes_reserved() });
        let (nodes, amps) = (
            records(session, "SELECT * FROM DBC.NodesV ORDER BY NodeNo")?,
            records(session, "SELECT * FROM DBC.AMPsV ORDER BY AMPNo")?,
        );
        // These two ask other nodes, and the states matter most when one of those does not answer.
        let space = records(session, "SELECT Vproc, SUM(CurrentPerm) AS Perm FROM DBC.DiskSpaceV GROUP BY 1");
        let moves = records(session, "SELECT * FROM DBC.ReconfigStatusV");
        Ok(json!({
            "status": database.health().status(), "nodes": nodes, "amps": amps,
            "space": space.ok(), "moves": moves.ok(), "threads": database.threads(),
            "memory": database.has_right(session.state(), Rights::MONITOR_RESOURCE).then_some(memory),
        }))
    })
    .await
}
