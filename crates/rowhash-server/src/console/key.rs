//! A key's way from its values to its row hash, bucket and AMP.
//!
//! Invariant: a value is read as a loader would read it, and never as SQL.

use rowhash_advisor::keys::Placement;
use rowhash_core::hash::RowHasher;
use rowhash_core::{AmpMap, Code, ColumnDef, DataType, Error, Result, RowHash, TableDef, Value, Vector};
use rowhash_engine::Session;
use rowhash_expr::input::{ANY_TEXT, from_texts};
use serde::Deserialize;
use serde_json::json;

use super::call::{Answer, Call};
use super::script::shown;
use super::tables::{Name, find};

#[derive(Deserialize)]
pub struct Key {
    /// Its primary index then gives the types, and its map the AMP.
    of: Option<Name>,
    fields: Vec<Field>,
}

#[derive(Deserialize)]
struct Field {
    /// `None` is NULL.
    text: Option<String>,
    #[serde(default, rename = "type")]
    kind: Kind,
}

/// Types that differ only in width hash alike.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Kind {
    #[default]
    Integer,
    Decimal,
    Float,
    Date,
    Timestamp,
    Varchar,
}

impl Field {
    fn column(&self) -> ColumnDef {
        let decimals = self.text.as_ref().and_then(|text| Some(text.trim().split_once('.')?.1.len()));
        let precision = DataType::PRECISION_MAX;
        let data_type = match self.kind {
            Kind::Integer => DataType::BigInt,
            Kind::Decimal => {
                DataType::Decimal { precision, scale: decimals.unwrap_or(0).min(precision.into()) as u8 }
            }
            Kind::Float => DataType::Float,
            Kind::Date => DataType::Date,
            Kind::Timestamp => DataType::Timestamp { precision: 6, zoned: false },
            Kind::Varchar => ANY_TEXT,
        };
        ColumnDef::new("key", data_type)
    }

    fn read(&self, column: &ColumnDef) -> Result<Vector> {
        match &self.text {
            Some(text) => from_texts(
                &Vector::repeat(&Value::Text(text.as_bytes().into()), ANY_TEXT.layout(), 1),
                column,
            ),
            None => Ok(Vector::repeat(&Value::Null, column.data_type.layout(), 1)),
        }
    }
}

pub async fn follow(call: Call<Key>) -> Answer {
    call.beside(None, |session, key| key.follow(session)).await
}

impl Key {
    fn follow(&self, session: &mut Session) -> Result<serde_json::Value> {
        let table = self.of.as_ref().map(|name| find(session, name)).transpose()?.map(|(table, _)| table);
        let columns: Vec<ColumnDef> = match &table {
            Some(table) => table.primary_index.columns.iter().map(|&at| table.columns[at].clone()).collect(),
            None => self.fields.iter().take(TableDef::INDEX_COLUMNS_MAX).map(Field::column).collect(),
        };
        if columns.is_empty() || columns.len() != self.fields.len() {
            let message = match &table {
                Some(table) if table.has_no_index() => "the table has no primary index".into(),
                Some(_) => {
                    format!("the primary index takes {} values, not {}", columns.len(), self.fields.len())
                }
                None => format!("a key has 1 to {} values", TableDef::INDEX_COLUMNS_MAX),
            };
            return Err(Error::new(Code::BadInput, message));
        }
        let values = self.fields.iter().zip(&columns).map(|(field, column)| field.read(column));
        let (values, types) =
            (values.collect::<Result<Vec<_>>>()?, columns.iter().map(|column| column.data_type));
        let (hash, map) =
            (RowHash(RowHasher::new(types.clone()).hash(&values)[0]), session.database().amp_map());
        let amp = table.as_ref().map_or(map.amp_of(hash), |table| map.of(table).amp_of(hash));
        let is_as_new = table.as_ref().is_none_or(|table| table.sparse.is_none())
            && map.places_like(&AmpMap::new(map.amp_count(), map.bucket_bits())?);
        let placement = match is_as_new {
            true => Placement::of(&Vec::from_iter(types.clone()), &Vec::from_iter(&values)),
            false => Placement::Alike,
        };
        Ok(json!({
            "values": Vec::from_iter(values.iter().zip(types).map(|(value, data_type)| shown(value, 0, data_type))),
            "hash": hash.0,
            "bucket_bits": map.bucket_bits().get(),
            "bucket": map.bucket(hash).0,
            "amp": amp.0,
            "placement": placement,
            "sparse": table.is_some_and(|table| table.sparse.is_some()),
        }))
    }
}
