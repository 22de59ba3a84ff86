//! What one node asks of another: each kind of [errand](super::courier), and the measuring of PERM.

use super::courier::{Release, Sent};
use super::few::Fetch;
use super::{deal, edit, few, held, pages, reference, repeats, stage, whole};
use crate::look_up::Probe;
use crate::transaction::space::{Tell, Weigh};

type Insert = Sent<few::Insert>;
type Latest = Sent<deal::Latest>;
type Stage = Sent<stage::Stage>;
type Adopt = Sent<stage::Adopt>;
type Pin = Sent<pages::Pin>;
type Page = Sent<pages::Page>;
type Read = Sent<held::Read>;
type Delete = Sent<held::Delete>;
type Erase = Sent<held::Erase>;
type Rewrite = Sent<held::Rewrite>;
type Expel = Sent<edit::Expel>;
type Doom = Sent<edit::Doom>;
type Discard = Sent<edit::Discard>;
type Seek = Sent<reference::Seek>;
type Repeats = Sent<repeats::Repeats>;
type Clear = Sent<whole::Clear>;
type DropBands = Sent<whole::DropBands>;
type Measure = Sent<whole::Measure>;

crate::remote::requests!(Write:
    Fetch, Insert, Stage, Adopt, Pin, Page, Read, Delete, Erase, Rewrite, Doom, Discard, Seek, Clear, Measure,
    DropBands, Latest, Release, Tell, Weigh, Expel, Probe, Repeats,
);
