//! The error numbers.

/// An error's number. Scripts test these, so they are Teradata's wherever it has one; numbers from
/// 9900 up are ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum_macros::FromRepr, serde::Serialize, serde::Deserialize)]
#[repr(u16)]
pub enum Code {
    BadSquareRoot = 2603,
    BadLogarithm = 2605,
    BadArcArgument = 2606,
    BadLn = 2607,
    PrecisionLoss = 2614,
    NumericOverflow = 2616,
    DivisionByZero = 2618,
    BadCharacter = 2620,
    BadCharacterInColumn = 2621,
    BadPower = 2622,
    Deadlock = 2631,
    ErrorTableExists = 2634,
    /// A paused FastLoad job's error tables are not as it left them.
    BadErrorTables = 2635,
    TargetNotEmpty = 2636,
    OutOfPerm = 2644,
    OutOfSpool = 2646,
    BeingLoaded = 2652,
    BadEscape = 2662,
    SubstringBounds = 2663,
    InvalidDate = 2665,
    InvalidDateInColumn = 2666,
    /// A record of a file does not have the fields that were declared.
    RecordMismatch = 2673,
    NoParentRow = 2700,
    ParentKeyInUse = 2701,
    DuplicateUniquePrimaryKey = 2801,
    DuplicateRow = 2802,
    DuplicateUniqueSecondaryKey = 2803,
    /// The cluster changed under a transaction, which was rolled back and can be run again.
    Restarted = 2828,
    Cancelled = 3110,
    SessionAborted = 3134,
    NotGrouped = 3504,
    /// ET with no BT.
    NoTransaction = 3510,
    ConditionalAbort = 3513,
    UserAbort = 3514,
    DuplicateDerivedColumn = 3515,
    NoRight = 3523,
    NoRightOnDatabase = 3524,
    NoSuchIndex = 3526,
    FormatMismatch = 3527,
    BadFormat = 3530,
    ByteConversion = 3532,
    IndexExists = 3534,
    BadPermRequest = 3541,
    DatabaseNotEmpty = 3552,
    DropIndexColumn = 3557,
    DuplicateColumn = 3560,
    RangeViolated = 3564,
    NestedAggregate = 3568,
    AggregateInWhere = 3569,
    /// A definition changed while a statement waited for its lock.
    TableChanged = 3598,
    NullInNotNull = 3604,
    TooManySubqueryColumns = 3607,
    TooFewSubqueryColumns = 3608,
    NotLoadable = 3621,
    CompressOnKey = 3623,
    NoStatistics = 3624,
    AggregateInGroupBy = 3625,
    BadOrderOrdinal = 3637,
    SetOperandWidth = 3653,
    SetOperandTypes = 3654,
    SubqueryRows = 3669,
    Syntax = 3706,
    BadOnCondition = 3782,
    TypeMismatch = 3800,
    NoSuchDatabase = 3802,
    TableExists = 3803,
    ViewExists = 3804,
    MacroExists = 3805,
    NoSuchObject = 3807,
    AmbiguousColumn = 3809,
    NoSuchQualifiedColumn = 3810,
    NotNullOmitted = 3811,
    TooFewValues = 3812,
    TooManyValues = 3813,
    TooFewArguments = 3815,
    TooManyArguments = 3816,
    UnresolvedColumn = 3822,
    ViewNotUpdatable = 3823,
    NoSuchMacro = 3824,
    SetOperationOrder = 3848,
    NotATable = 3853,
    NotAView = 3854,
    NotAMacro = 3855,
    DuplicateTableName = 3868,
    BadGroupOrdinal = 3883,
    OperandWithoutTable = 3888,
    OnlyEndAfterDdl = 3932,
    ParameterCount = 3939,
    BadParentKey = 3977,
    Truncation = 3996,
    TableReferenced = 5313,
    NoRightOnColumn = 5315,
    CheckViolated = 5317,
    BadExtract = 5326,
    TemporaryTableInUse = 5343,
    InvalidDateOperation = 5407,
    BadJoinIndex = 5464,
    BadOrderingColumn = 5466,
    HasJoinIndex = 5467,
    BadSampleSize = 5473,
    AggregateBesideOldWindow = 5478,
    MisplacedWindow = 5479,
    NestedWindow = 5480,
    WindowInGroupBy = 5481,
    ProcedureExists = 5493,
    NotAProcedure = 5494,
    NoSuchProcedure = 5495,
    BadCallArguments = 5531,
    UpsertIndex = 5562,
    DatabaseExists = 5612,
    NoSuchColumn = 5628,
    BadPartitioning = 5714,
    NoPartition = 5728,
    IdentityExhausted = 5753,
    MergeIndex = 5758,
    IdentityUpdated = 5776,
    BadIdentity = 5784,
    Untranslatable = 6706,
    InvalidTimestamp = 6760,
    InvalidTime = 6761,
    TopNotAllowed = 6916,
    ColumnHasStatistics = 6956,
    /// NOWAIT met a lock.
    LockNotAvailable = 7423,
    InvalidInterval = 7452,
    IntervalOverflow = 7453,
    DateTimeOverflow = 7454,
    InvalidTimeZone = 7455,
    /// UPDATE or MERGE would change one row twice.
    SeveralSourceRows = 7547,
    /// No branch of a CASE statement was taken.
    CaseNotFound = 7601,
    /// Raised by SIGNAL or RESIGNAL.
    Signalled = 7603,
    CursorOpen = 7610,
    /// SELECT INTO found more than one.
    SeveralRows = 7627,
    CursorNotOpen = 7631,
    /// It is a condition that a procedure may handle, and never an error.
    NoData = 7632,
    BadLogon = 8017,
    TooManySessions = 8024,
    BadFunctionInput = 9134,
    /// Valid Teradata SQL that rowhash does not run.
    Unsupported = 9900,
    /// Input past a stated limit.
    Limit = 9901,
    Io = 9902,
    /// A stored file is missing, damaged or of an unknown format version.
    Damaged = 9903,
    /// Another process has the database open.
    InUse = 9904,
    /// A file to load or an option cannot be understood.
    BadInput = 9905,
    /// A function or operator got a value that it has no result for.
    BadArgument = 9906,
    /// An earlier statement rolled the transaction back, and it has not been ended yet.
    TransactionFailed = 9907,
    /// A client broke the rules of the wire protocol.
    Protocol = 9908,
    ShuttingDown = 9909,
    /// A client took too long, or its connection broke.
    Disconnected = 9910,
    /// No setting or session has that name or number.
    NoSuchHandle = 9911,
    NoSuchStatement = 9913,
    StatementExists = 9914,
    NoSuchPortal = 9915,
    PortalExists = 9916,
    NoSuchSavepoint = 9917,
    /// A prepared statement's result has other columns than the client was told.
    ResultChanged = 9918,
    /// A change in a READ ONLY transaction.
    ReadOnly = 9919,
    /// The statement cannot run inside a transaction.
    TransactionActive = 9920,
    /// No copy of the rows that a request needs is in service.
    AmpDown = 9921,
    /// A node does not answer, or this one is cut off from the majority.
    NodeUnreachable = 9922,
    /// This node was cut off during a commit, and cannot tell whether that took effect.
    OutcomeUnknown = 9923,
    /// The cluster cannot be changed in this way, or not now.
    BadConfiguration = 9924,
    /// A fault in rowhash itself.
    Internal = 9999,
}

impl Code {
    /// Whether the same statement could succeed with other values.
    pub fn is_about_values(self) -> bool {
        matches!(self as u16, 2603..=2622 | 2662..=2803 | 6706 | 6760 | 6761 | 7452..=7455)
            || [Self::RangeViolated, Self::NullInNotNull, Self::NotNullOmitted, Self::SubqueryRows]
                .contains(&self)
            || [Self::Truncation, Self::CheckViolated, Self::NoPartition, Self::SeveralSourceRows]
                .contains(&self)
            || [Self::BadFunctionInput, Self::BadArgument].contains(&self)
    }
}
