//! The views of maps.
//!
//! Invariant: a user sees the maps that they may use or drop.

use std::collections::BTreeSet;

use rowhash_core::object::{CONTIGUOUS_MAP, MapDef};
use rowhash_core::rights::{Id, Rights};
use rowhash_plan::describe::{CODE, COMMENT, Lister, MOMENT, SHORT, yes_no};
use rowhash_plan::{Access, Catalog, Listing, Target, roles_of};

use super::Dictionary;

/// Teradata always has this one.
const ONE_AMP_MAP: &str = "TD_1AmpSparseMap_1Node";

pub fn maps(dictionary: &Dictionary) -> Listing {
    let (catalog, names) = (dictionary.catalog, dictionary.names);
    let (access, amps) = (Access::of_session(catalog), catalog.amp_map().amp_count() as i64);
    let used = dictionary.tables().filter_map(|table| Some(&*table.sparse.as_ref()?.map));
    let sparse = BTreeSet::from_iter(used.chain([ONE_AMP_MAP]));
    let built_in = Vec::from_iter([CONTIGUOUS_MAP].into_iter().chain(sparse).filter_map(MapDef::built_in));
    let all = built_in.iter().chain(catalog.snapshot.maps().map(|def| &**def)).zip(0_i64..);
    let sees_all = catalog.has_right(Rights::DROP_MAP);
    let rows = Vec::from_iter(all.filter(|(def, _)| sees_all || access.may_see(Target::Map(def))));
    let is_created = |def: &MapDef| !MapDef::is_reserved(&def.name);
    let count = |def: &MapDef| def.amp_count.map_or(amps, |count| amps.min(count.into()));
    dictionary.finish(
        Lister::new(&rows)
            .column("MapName", names, |(def, _)| &def.name)
            .column("MapSlot", SHORT, |&(_, slot)| slot.min(i16::MAX.into()))
            .column("MapKind", CODE, |(def, _)| if def.amp_count.is_some() { "S" } else { "C" })
            .column("SystemDefined", CODE, |(def, _)| yes_no(!is_created(def)))
            .column("SystemDefault", CODE, |(def, _)| yes_no(def.amp_count.is_none()))
            .column("ParentMapName", names, |(def, _)| def.amp_count.map(|_| CONTIGUOUS_MAP))
            .column("NumberOfAMPs", SHORT, |(def, _)| count(def))
            .constant("ContiguousStartAmp", SHORT, 0)
            .constant("ContiguousEndAmp", SHORT, amps - 1)
            .column("CreatorName", names, |(def, _)| is_created(def).then_some(&def.notes.creator))
            .column("CreateTimeStamp", MOMENT, |(def, _)| is_created(def).then_some(def.notes.created))
            .nulls("CommentString", COMMENT)
            .constant("FallbackKind", CODE, "D")
            .column("TotalNumberOfAMPs", SHORT, |(def, _)| count(def)),
    )
}

/// A user sees the grants that they or their roles hold, and those that they could revoke.
pub fn grants(dictionary: &Dictionary) -> Listing {
    let (catalog, names, mut rows) = (dictionary.catalog, dictionary.names, Vec::new());
    let (snapshot, user, access) =
        (&catalog.snapshot, catalog.session().actor().1, Access::of_session(catalog));
    let own = Vec::from_iter(roles_of(catalog, user).chain([user, Id::PUBLIC]));
    for def in snapshot.maps() {
        let may_revoke = !access.grantable(Target::Map(def), None).is_empty();
        for (grantee, grants) in snapshot.ledger.grants_on(def.notes.id) {
            let name = snapshot.ledger.name(grantee).filter(|_| may_revoke || own.contains(&grantee));
            rows.extend(grants.iter().filter_map(|grant| Some((name?, def, grant))));
        }
    }
    dictionary.finish(
        Lister::new(&rows)
            .column("UserOrRoleName", names, |&(name, ..)| name)
            .column("UserOrRole", CODE, |(name, ..)| if snapshot.role(name).is_some() { "R" } else { "U" })
            .column("MapName", names, |(_, def, _)| &def.name)
            .column("GrantAuthority", CODE, |(.., grant)| yes_no(grant.is_grantable))
            .column("GrantorName", names, |(.., grant)| &grant.grantor)
            .column("CreateTimeStamp", MOMENT, |(.., grant)| grant.granted),
    )
}
