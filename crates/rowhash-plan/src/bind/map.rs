//! Maps, and where a table's options put its rows.
//!
//! Invariant: a table has the MAP option or a sparse map, never both.

use std::sync::Arc;

use rowhash_core::object::{CONTIGUOUS_MAP, MapDef};
use rowhash_core::rights::Rights;
use rowhash_core::{Bucket, Code, DataType, Result, Sparse, TableDef, TableKind, Value};
use rowhash_expr::{Arithmetic, CastKind, Comparison, Expr, build};
use rowhash_sql::ast::{MapChoice, MappedAmp, Name, Position, TableOptions};

use super::{At, Binder, Definition, names};
use crate::Target;

/// Of the database's name and of the table's, in the colocation name that is made of them.
const COLOCATION_CHARACTERS_MAX: [usize; 2] = [63, 64];

impl<'a> Binder<'a> {
    pub(super) fn map(&self, name: &Name) -> Result<Arc<MapDef>> {
        let found = self.catalog.map(&name.text).or_else(|| MapDef::built_in(&name.text).map(Arc::new));
        found.ok_or_else(|| {
            let error = name.at.error(Code::NoSuchObject, format!("map {name} does not exist"));
            error.hint("DBC.MapsV lists the maps, and CREATE MAP makes a sparse one.")
        })
    }

    pub(super) fn may_use_map(&self, name: &str) -> bool {
        let is_granted = |def: Arc<MapDef>| self.access.has(Rights::USE_MAP, Target::Map(&def));
        self.catalog.map(name).map_or_else(|| MapDef::is_reserved(name), is_granted)
    }

    pub(super) fn granted_map(&self, name: &Name) -> Result<Arc<MapDef>> {
        let def = self.map(name)?;
        if !self.may_use_map(&def.name) {
            let error = name.at.error(Code::NoRight, format!("map {name} has not been granted to the user"));
            return Err(error.hint("Its creator can give it with GRANT MAP."));
        }
        Ok(def)
    }

    pub(super) fn create_map(
        &self,
        name: &Name,
        parent: &Name,
        (count, at): (u32, Position),
    ) -> Result<Definition> {
        self.access.require(Rights::CREATE_MAP, Target::System).at(name.at)?;
        if MapDef::is_reserved(&name.text) {
            return Err(name.at.error(Code::Syntax, "only the system's maps have names that start with TD_"));
        }
        if self.map(parent)?.amp_count.is_some() {
            let error =
                parent.at.error(Code::Syntax, format!("map {parent} is sparse, and cannot be a parent"));
            return Err(error.hint(format!("Write FROM {CONTIGUOUS_MAP}.")));
        }
        let amps = self.catalog.amp_map().amp_count();
        let Some(count) = u16::try_from(count).ok().filter(|&count| usize::from(count) <= amps) else {
            let message = format!("AMPCOUNT is {count}, and map {parent} has only {amps}");
            return Err(at.error(Code::BadConfiguration, message));
        };
        Ok(Definition::CreateMap(MapDef {
            name: name.text.clone(),
            amp_count: Some(count),
            notes: self.notes(),
        }))
    }

    pub(super) fn drop_map(&self, name: &Name) -> Result<Definition> {
        self.access.require(Rights::DROP_MAP, Target::System).at(name.at)?;
        let def = self.map(name)?;
        if MapDef::is_reserved(&def.name) {
            return Err(name.at.error(Code::NoRight, format!("map {name} is part of the system")));
        }
        Ok(Definition::DropMap(def))
    }

    /// Each of `options` replaces any on its subject. The table must have its name and database.
    pub(super) fn set_options(&self, table: &mut TableDef, options: &TableOptions) -> Result<()> {
        table.options.retain(|old| options.written.iter().all(|new| new.subject != old.subject));
        table.options.extend_from_slice(&options.written);
        let Some(MapChoice { map, colocation }) = &options.map else { return Ok(()) };
        let is_own = table.sparse.as_ref().is_some_and(|own| names::same(&own.map, &map.text));
        let def = if is_own { self.map(map)? } else { self.granted_map(map)? };
        let colocation =
            colocation.as_ref().map_or_else(|| default_colocation(table), |name| name.text.clone());
        table.sparse = def.amp_count.map(|amp_count| Sparse { map: def.name.clone(), amp_count, colocation });
        if table.sparse.is_some() {
            table.options.retain(|option| option.subject != "MAP");
        }
        Ok(())
    }

    pub(super) fn mapped_amp(&mut self, call: &'a MappedAmp, at: Position) -> Result<Expr> {
        let (MappedAmp { function, bucket, map: MapChoice { map, colocation } }, catalog) =
            (call, self.catalog);
        let (def, all) = (self.granted_map(map)?, catalog.amp_map());
        let bucket = bucket.as_ref().map(|bucket| self.expr(bucket)).transpose()?;
        let apply = |name: &str, arguments| build::call(name, arguments, all, &|| catalog.now()).at(at);
        let (sparse, bucket) = match (def.amp_count, colocation, bucket) {
            (None, None, bucket) => return apply(function, Vec::from_iter(bucket)),
            (Some(amp_count), Some(name), Some(bucket)) => {
                (Sparse { map: def.name.clone(), amp_count, colocation: name.text.clone() }, bucket)
            }
            _ => {
                let message =
                    "a sparse map takes a bucket and COLOCATE USING, and a contiguous one no COLOCATE";
                return Err(map.at.error(Code::Syntax, message));
            }
        };
        // A sparse map deals the buckets to its AMPs in turn. Each is exchanged for one that the same AMP has in
        // the contiguous map, of which the function is then asked.
        let table = TableDef { sparse: Some(sparse), ..TableDef::new("", TableKind::Multiset, Vec::new()) };
        let owned = |amp| (0..=all.last_bucket().0).find(|&bucket| all.owner(Bucket(bucket)) == amp);
        let exchanged = Vec::from_iter(all.of(&table).amps().filter_map(owned));
        self.spent.add_copies(&bucket, exchanged.len() + 1, at)?;
        let number = |value: u32| Expr::literal(Value::Exact(value.into()), DataType::Integer);
        // This refuses what is no bucket.
        let is_bucket =
            build::compare(Comparison::Ge, apply("HASHAMP", vec![bucket.clone()])?, number(0)).at(at)?;
        let whole = build::cast(bucket, DataType::BigInt, CastKind::Implicit).at(at)?;
        let turn = build::arithmetic(Arithmetic::Modulo, whole, number(exchanged.len() as u32)).at(at)?;
        let pairs = (0..).zip(exchanged).flat_map(|(turn, bucket)| [number(turn), number(bucket)]);
        let chosen = apply("DECODE", [turn].into_iter().chain(pairs).collect())?;
        apply(function, vec![build::case(vec![(is_bucket, chosen)], None).at(at)?])
    }
}

fn default_colocation(TableDef { database, name, .. }: &TableDef) -> String {
    let [first, second] = COLOCATION_CHARACTERS_MAX;
    format!("{database:.first$}_{name:.second$}")
}
