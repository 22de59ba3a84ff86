//! The job in `examples/nightly`, night after night.

use std::path::Path;
use std::process::Command;

use super::{Both, PASSWORD};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/nightly");
const HISTORY: &str = "SELECT sku, valid_from, valid_to, price FROM retail.price_history ORDER BY 1, 2";

#[track_caller]
fn night(both: &Both, feed: &str, status: i32) {
    for (sandbox, directory) in [(&both.local, &["db"][..]), (&both.remote, &[][..])] {
        let mut job = Command::new("sh");
        job.arg("nightly.sh").arg(Path::new(EXAMPLE).join("feeds").join(feed)).args(directory);
        job.env("ROWHASH", sandbox.command(&[]).get_program()).env("ROWHASH_PASSWORD", PASSWORD);
        let output = job.current_dir(&sandbox.0).output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{feed}: {said}");
    }
}

#[test]
fn the_nightly_job_applies_good_feeds_and_survives_bad_ones() {
    let both = Both::new();
    for name in ["nightly.sh", "setup.bteq", "accept_feed.spl", "stage.fastload", "apply.bteq"] {
        both.write(name, std::fs::read(Path::new(EXAMPLE).join(name)).unwrap());
    }
    both.write("logon.txt", format!(".LOGON {}/dbc\n", both.server.address()));

    night(&both, "monday.txt", 0);
    let monday = both.rows(HISTORY);
    assert_eq!(monday.lines().count(), 4);
    assert!(both.read("work/stage.fastload.log").contains("Total Inserts Applied           =  4"));

    night(&both, "monday.txt", 20);
    assert!(both.read("work/apply.bteq.log").contains("this day or a later one has been applied"));
    night(&both, "garbled.txt", 12);
    assert!(both.read("work/stage.fastload.log").contains("the error limit of 3 has been reached"));
    night(&both, "missing.txt", 12);
    assert_eq!(both.rows(HISTORY), monday);

    // The procedure has logged the feed when the MERGE fails, and that must be undone too.
    both.rows("ALTER TABLE retail.price_history ADD CONSTRAINT frozen CHECK (sku < 1005)");
    night(&both, "tuesday.txt", 8);
    assert!(both.read("work/apply.bteq.log").contains("*** Failure 5317"));
    assert_eq!((both.rows(HISTORY), &*both.rows("SELECT COUNT(*) FROM retail.feed_log")), (monday, "1\n"));
    both.rows("ALTER TABLE retail.price_history DROP CONSTRAINT frozen");

    night(&both, "tuesday.txt", 4);
    assert_eq!(
        both.rows(HISTORY),
        "1001,2024-03-04,2024-03-04,18.50\n1001,2024-03-05,9999-12-31,19.98\n1002,2024-03-04,9999-12-31,3.20\n\
         1003,2024-03-04,9999-12-31,24.00\n1004,2024-03-04,2024-03-04,1249.00\n1004,2024-03-05,9999-12-31,1099.00\n\
         1005,2024-03-05,9999-12-31,12.75\n"
    );
    assert_eq!(
        both.read("work/changes.txt"),
        "                                       Old       New  Change
   SKU  Item                         price     price    in %         From
------  ------------------------  --------  --------  ------  -----------
001001  Espresso beans, 1 kg         18.50     19.98  +  8.0  05 Mar 2024
001004  Lever machine             1,249.00  1,099.00  - 12.0  05 Mar 2024
001005  Milk jug                         -     12.75       -  05 Mar 2024
"
    );
    assert_eq!(both.rows("SELECT ErrorCode, ErrorFieldName FROM retail.stage_price_e1"), "2679,price\n");
    assert_eq!(both.rows("SELECT sku, price FROM retail.stage_price_e2"), "1004,1199.00\n");
}
