//! Errors as PostgreSQL's clients expect them.
//!
//! Invariant: every error has both a SQLSTATE, for drivers, and its Teradata number, at the start of its message.

use pgwire::messages::PgWireBackendMessage;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use rowhash_core::{Code, Error};

/// `request` is the text that the error's position counts in.
pub fn response(error: &Error, is_fatal: bool, request: Option<&str>) -> PgWireBackendMessage {
    let error = &crate::log::for_client(error);
    let (message, detail, hint) = error.parts();
    let mut fields = fields(if is_fatal { "FATAL" } else { "ERROR" }, sqlstate(error.code()), &message);
    fields.extend(detail.map(|detail| field(b'D', detail)));
    fields.extend(hint.map(|hint| field(b'H', hint)));
    let position = request.zip(error.position()).and_then(|(request, at)| character_number(request, at));
    fields.extend(position.map(|position| (b'P', position.to_string())));
    if error.code() == Code::ResultChanged {
        // pgjdbc and asyncpg prepare the statement again when they see this name.
        fields.push(field(b'R', "RevalidateCachedQuery"));
    }
    PgWireBackendMessage::ErrorResponse(ErrorResponse::new(fields))
}

pub fn notice(is_warning: bool, message: &str) -> PgWireBackendMessage {
    let (severity, state) = if is_warning { ("WARNING", "01000") } else { ("NOTICE", "00000") };
    PgWireBackendMessage::NoticeResponse(NoticeResponse::new(fields(severity, state, message)))
}

/// The notice of the rows that a SET table did not store, if there are any.
pub fn left_out(duplicates: u64) -> Option<String> {
    match duplicates {
        0 => None,
        1 => Some("The SET table left out 1 row as a duplicate.".into()),
        count => Some(format!("The SET table left out {count} rows as duplicates.")),
    }
}

/// For an error in a text that follows `prefix`: the same error, with its position counted from the prefix's start.
pub fn placed_after(prefix: &str, error: Error) -> Error {
    let Some((line, column)) = error.position() else { return error };
    let lines = prefix.matches('\n').count() as u32;
    let indent = prefix.rsplit('\n').next().map_or(0, |last| last.chars().count() as u32);
    error.at(line + lines, if line == 1 { column + indent } else { column })
}

/// For an error in a text that the client has not just sent.
pub fn unplaced(mut error: Error) -> Error {
    error.take_position();
    error
}

fn fields(severity: &str, state: &str, message: &str) -> Vec<(u8, String)> {
    vec![field(b'S', severity), field(b'V', severity), field(b'C', state), field(b'M', message)]
}

/// A message can quote a value, and a zero byte in that would end the field early.
fn field(kind: u8, text: &str) -> (u8, String) {
    (kind, text.replace('\0', "\\0"))
}

/// Counted from 1, as the line and column are.
fn character_number(text: &str, (line, column): (u32, u32)) -> Option<usize> {
    let earlier = text.split_inclusive('\n').take((line as usize).checked_sub(1)?);
    let number = earlier.map(|line| line.chars().count()).sum::<usize>() + column as usize;
    (number <= text.chars().count() + 1).then_some(number)
}

fn sqlstate(code: Code) -> &'static str {
    use Code::*;
    match code {
        Disconnected => "08006",
        Protocol | ParameterCount => "08P01",
        Unsupported | ResultChanged => "0A000",
        SubqueryRows | SeveralSourceRows | SeveralRows => "21000",
        CaseNotFound => "20000",
        CursorOpen | CursorNotOpen => "24000",
        Truncation => "22001",
        NumericOverflow | PrecisionLoss => "22003",
        InvalidDate | InvalidDateInColumn | InvalidTimestamp | InvalidTime | InvalidInterval => "22007",
        DateTimeOverflow => "22008",
        InvalidTimeZone => "22009",
        IdentityExhausted => "2200H",
        SubstringBounds => "22011",
        DivisionByZero => "22012",
        IntervalOverflow => "22015",
        BadLogarithm | BadLn => "2201E",
        BadSquareRoot | BadPower => "2201F",
        Untranslatable => "22021",
        BadArcArgument | BadFunctionInput | BadArgument | BadFormat | BadIdentity | BadPermRequest => "22023",
        BadEscape => "22025",
        BadSampleSize => "2202H",
        BadCharacter | BadCharacterInColumn => "22P02",
        BadInput => "22P04",
        NullInNotNull | NotNullOmitted => "23502",
        NoParentRow | ParentKeyInUse => "23503",
        DuplicateUniquePrimaryKey | DuplicateRow | DuplicateUniqueSecondaryKey => "23505",
        CheckViolated | RangeViolated | NoPartition => "23514",
        OnlyEndAfterDdl => "25000",
        TransactionActive => "25001",
        ReadOnly => "25006",
        NoTransaction => "25P01",
        TransactionFailed => "25P02",
        NoSuchStatement => "26000",
        BadLogon => "28P01",
        DatabaseNotEmpty | TableReferenced | DropIndexColumn => "2BP01",
        NoSuchPortal => "34000",
        NoSuchSavepoint => "3B001",
        NoSuchDatabase => "3D000",
        TableChanged | Restarted => "40001",
        OutcomeUnknown => "40003",
        Deadlock => "40P01",
        NoRight | NoRightOnDatabase | NoRightOnColumn => "42501",
        Syntax
        | TooFewValues
        | TooManyValues
        | TooManySubqueryColumns
        | TooFewSubqueryColumns
        | SetOperandWidth
        | OperandWithoutTable
        | TopNotAllowed => "42601",
        DuplicateColumn | DuplicateDerivedColumn => "42701",
        AmbiguousColumn => "42702",
        NoSuchColumn | NoSuchQualifiedColumn | UnresolvedColumn => "42703",
        NoSuchHandle | NoSuchIndex => "42704",
        IndexExists => "42710",
        DuplicateTableName => "42712",
        MacroExists | ProcedureExists => "42723",
        NotGrouped | NestedAggregate | AggregateInWhere | AggregateInGroupBy | AggregateBesideOldWindow => {
            "42803"
        }
        TypeMismatch | SetOperandTypes | FormatMismatch | BadExtract => "42804",
        NotATable | NotAView | NotAMacro | NotAProcedure => "42809",
        BadParentKey => "42830",
        ByteConversion => "42846",
        NoSuchMacro | NoSuchProcedure | BadCallArguments | TooFewArguments | TooManyArguments
        | InvalidDateOperation => "42883",
        IdentityUpdated => "428C9",
        NoSuchObject => "42P01",
        PortalExists => "42P03",
        DatabaseExists => "42P04",
        StatementExists => "42P05",
        TableExists | ViewExists => "42P07",
        BadOrderOrdinal | BadGroupOrdinal | SetOperationOrder | BadOnCondition | UpsertIndex | MergeIndex => {
            "42P10"
        }
        CompressOnKey | BadPartitioning => "42P16",
        MisplacedWindow | NestedWindow | WindowInGroupBy | BadOrderingColumn => "42P20",
        OutOfPerm => "53100",
        OutOfSpool => "53200",
        TooManySessions => "53300",
        Limit => "54000",
        ViewNotUpdatable | BadConfiguration => "55000",
        InUse | TemporaryTableInUse => "55006",
        LockNotAvailable => "55P03",
        Cancelled => "57014",
        SessionAborted | ShuttingDown => "57P01",
        NodeUnreachable => "57P03",
        AmpDown => "58000",
        Io => "58030",
        ConditionalAbort | UserAbort | Signalled => "P0001",
        Internal => "XX000",
        Damaged => "XX001",
        #[allow(unreachable_patterns)]
        _ => "42000",
    }
}
