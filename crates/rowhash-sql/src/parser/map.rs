//! CREATE MAP, and the phrase that names a map in a table or a function.

use rowhash_core::Result;

use super::Parser;
use crate::ast::{Definition, ExprKind, MapChoice, MappedAmp};

impl Parser<'_> {
    /// After its first two words.
    pub(super) fn create_map(&mut self) -> Result<Definition> {
        let name = self.name()?;
        if self.sees("CONTIGUOUS") {
            let error = self.token.at.unsupported("CREATE MAP of a contiguous map");
            return Err(error.hint("ALTER SYSTEM RECONFIGURE changes the AMPs of TD_Map1."));
        }
        self.expect("FROM")?;
        let parent = self.name()?;
        self.expect("SPARSE AMPCOUNT =")?;
        let (at, count) = (self.token.at, self.number("a number of AMPs, from 1", |&count| count > 0)?);
        Ok(Definition::CreateMap { name, parent, amp_count: (count, at) })
    }

    /// What is in the parentheses of HASHAMP or HASHBAKAMP.
    pub(super) fn hash_amp(&mut self, name: String) -> Result<ExprKind> {
        let has_bucket = !self.sees(")") && !self.sees("MAP =");
        let mut arguments = if has_bucket { self.separated(",", Self::expression)? } else { Vec::new() };
        if !self.sees("MAP") || arguments.len() > 1 {
            return Ok(ExprKind::Call { name, arguments });
        }
        Ok(ExprKind::MappedAmp(
            MappedAmp { function: name, bucket: arguments.pop(), map: self.map_choice()? }.into(),
        ))
    }

    pub(super) fn map_choice(&mut self) -> Result<MapChoice> {
        self.expect("MAP =")?;
        let (map, mut colocation) = (self.name()?, None);
        if self.eat("COLOCATE") {
            self.expect("USING")?;
            self.eat("=");
            colocation = Some(self.name()?);
        }
        Ok(MapChoice { map, colocation })
    }
}
