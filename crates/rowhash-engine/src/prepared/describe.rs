//! What a request takes and gives, found without running it.

use rowhash_core::{DataType, Result};

use super::{Prepared, gives_rows};
use crate::{Description, Session};

impl Prepared {
    pub(crate) fn describe(
        &mut self,
        session: &mut Session,
        given: &[Option<DataType>],
    ) -> Result<Description> {
        self.follow_mode(session)?;
        let parameters: Vec<_> = (0..self.types.len()).map(|at| given.get(at).copied().flatten()).collect();
        let text = DataType::var_char(DataType::LENGTH_MAX);
        let types: Vec<_> = parameters.iter().map(|known| known.unwrap_or(text)).collect();
        let columns = match self.statements.iter_mut().find(|(statement, _)| gives_rows(statement)) {
            Some((statement, plans)) => {
                plans.current(session.transaction()?, statement, &types, None)?.columns()
            }
            None => None,
        };
        Ok(Description { parameters, columns })
    }
}
