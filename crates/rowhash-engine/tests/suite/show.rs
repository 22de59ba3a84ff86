//! SHOW TABLE prints what makes the same table again.

use sqllogictest::{DefaultColumnType, Record};

use crate::scripts::scripts;
use crate::support::*;

#[test]
fn the_text_is_in_teradatas_layout() {
    let mut session = database(1, AMPLE_MEMORY).session();
    let create = "CREATE TABLE guest, FALLBACK (id INT NOT NULL, \"my name\" VARCHAR(12) CHARACTER SET LATIN, \
        \"date\" DATE) UNIQUE PRIMARY INDEX (id); SHOW TABLE guest";
    let expected = "CREATE SET TABLE DBC.guest ,FALLBACK,
     NO BEFORE JOURNAL,
     NO AFTER JOURNAL,
     CHECKSUM = DEFAULT,
     DEFAULT MERGEBLOCKRATIO,
     MAP = TD_MAP1
     (
      id INTEGER NOT NULL,
      \"my name\" VARCHAR(12) CHARACTER SET LATIN NOT CASESPECIFIC,
      \"date\" DATE FORMAT 'YYYY-MM-DD')
UNIQUE PRIMARY INDEX ( id );";
    assert_eq!(query(&mut session, create), [expected]);
}

#[test]
fn every_table_of_the_scripts_can_be_made_again() {
    let mut tables = 0;
    for script in scripts() {
        let mut session = database(1, AMPLE_MEMORY).session();
        for record in sqllogictest::parse_file::<DefaultColumnType>(script).unwrap() {
            if let Record::Statement { sql, .. } = record
                && ["CREATE", "ALTER", "CT "].iter().any(|verb| sql.starts_with(verb))
            {
                _ = session.execute(&sql);
            }
        }
        // A table can be dropped only when its join indexes have gone.
        let indexes = "SELECT CASE TableKind WHEN 'I' THEN 'JOIN' ELSE 'HASH' END || ' INDEX ' || DatabaseName \
            || '.' || TableName FROM DBC.TablesV WHERE TableKind IN ('I', 'N')";
        for index in query(&mut session, indexes) {
            let text = query(&mut session, &format!("SHOW {index}")).concat();
            let again = format!("DROP {index}; {text}; DROP {index}");
            session.execute(&again).unwrap_or_else(|error| panic!("{again}\n{error}"));
        }
        let names = "SELECT '\"' || DatabaseName || '\".\"' || OREPLACE(TableName, '\"', '\"\"') || '\"' \
            FROM DBC.TablesV t WHERE TableKind IN ('T', 'O') AND NOT EXISTS (SELECT * FROM DBC.All_RI_ChildrenV \
            WHERE ParentDB = t.DatabaseName AND ParentTable = t.TableName \
            AND (ChildDB <> ParentDB OR ChildTable <> ParentTable))";
        // A parent can be dropped only when its children have gone.
        while let Some(name) = query(&mut session, names).pop() {
            let facts = |session: &mut _| {
                ["SHOW TABLE", "HELP COLUMN * FROM"].map(|verb| query(session, &format!("{verb} {name}")))
            };
            let before = facts(&mut session);
            let again = format!("DROP TABLE {name}; {}", before[0].concat());
            session.execute(&again).unwrap_or_else(|error| panic!("{again}\n{error}"));
            assert_eq!(facts(&mut session), before);
            session.execute(&format!("DROP TABLE {name}")).unwrap();
            tables += 1;
        }
    }
    assert!(tables > 100, "only {tables} tables were made");
}

#[test]
fn a_text_too_long_for_the_list_of_tables_is_whole_in_table_text() {
    let mut session = database(1, AMPLE_MEMORY).session();
    let text = format!("CREATE VIEW wide AS SELECT /* {} */ 1 AS a", "é".repeat(20_000));
    session.execute(&format!("{text}; CREATE VIEW narrow AS SELECT 1 AS a")).unwrap();
    let overflowing = "SELECT TableName FROM DBC.TablesV WHERE RequestTxtOverflow = 'R'";
    assert_eq!(query(&mut session, overflowing), ["wide"]);
    let pieces = query(&mut session, "SELECT RequestText FROM DBC.TableTextV ORDER BY LineNo");
    assert_eq!((pieces.len(), pieces.concat()), (2, text));
}
