//! The statements of a procedure's body.
//!
//! Invariant: the SQL among them is only what a procedure may run.

use rowhash_core::object::{DBC, same};
use rowhash_core::{Code, Result};

use crate::ast::{
    CursorDefinition, Diagnostic, Expr, ExprKind, Name, Operand, Position, Statement, Step, StepKind,
};
use crate::lexer::Kind;
use crate::parser::Parser;

const OF_STATEMENT: &[(&str, Diagnostic)] = &[
    ("NUMBER", Diagnostic::Number),
    ("MORE", Diagnostic::More),
    ("ROW_COUNT", Diagnostic::RowCount),
    ("TRANSACTION_ACTIVE", Diagnostic::TransactionActive),
];
/// SIGNAL can set the first [`SETTABLE`].
const OF_CONDITION: &[(&str, Diagnostic)] = &[
    ("MESSAGE_TEXT", Diagnostic::MessageText),
    ("CLASS_ORIGIN", Diagnostic::ClassOrigin),
    ("SUBCLASS_ORIGIN", Diagnostic::SubclassOrigin),
    ("CONDITION_IDENTIFIER", Diagnostic::ConditionIdentifier),
    ("CONDITION_NUMBER", Diagnostic::ConditionNumber),
    ("MESSAGE_LENGTH", Diagnostic::MessageLength),
    ("RETURNED_SQLSTATE", Diagnostic::ReturnedSqlstate),
];
const SETTABLE: usize = 3;

impl Parser<'_> {
    /// Any number, each with its semicolon.
    pub(super) fn steps(&mut self) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        loop {
            while self.eat(";") {}
            let ends = self.token.is_any("ELSE ELSEIF END UNTIL WHEN") && !self.sees("END TRANSACTION");
            if ends || self.token.kind == Kind::End {
                return Ok(steps);
            }
            steps.push(self.step()?);
            self.expect(";")?;
        }
    }

    pub(super) fn step(&mut self) -> Result<Step> {
        self.nested(|parser| {
            let (at, site) = (parser.token.at, parser.site());
            let is_labelled = parser.peek(1).is(":")
                && parser.peek(2).is_any("BEGIN FOR LOOP REPEAT WHILE")
                && !parser.token.is_any("CASE IF SEL SELECT SET WHILE");
            let kind = if is_labelled { parser.labelled(site)? } else { parser.step_kind()? };
            Ok(Step { kind, site, at })
        })
    }

    fn labelled(&mut self, site: usize) -> Result<StepKind> {
        let label = self.name()?;
        self.advance();
        let is_loop = !self.eat("BEGIN");
        self.routine().labels.add(&label, (site, is_loop), 0, "label")?;
        let kind =
            if is_loop { self.step_kind()? } else { StepKind::Block(self.block(Some(label.clone()))?) };
        self.routine().labels.0.pop();
        if matches!(self.token.kind, Kind::Word | Kind::QuotedName) {
            let closing = self.name()?;
            if !same(&closing.text, &label.text) {
                return Err(closing.at.error(Code::Syntax, format!("this END is that of {label}")));
            }
        }
        Ok(kind)
    }

    fn step_kind(&mut self) -> Result<StepKind> {
        if self.eat("BEGIN REQUEST") {
            self.request_block()
        } else if self.sees("BEGIN") && !self.peek(1).is_any("ISOLATED LOGGING QUERY TRANSACTION") {
            self.advance();
            self.block(None).map(StepKind::Block)
        } else if self.eat("IF") {
            self.choice(None, "ELSEIF", "END IF")
        } else if self.eat("CASE") {
            let subject = (!self.sees("WHEN")).then(|| self.lone_expression()).transpose()?;
            self.expect("WHEN")?;
            self.choice(subject, "WHEN", "END CASE")
        } else if self.token.is_any("LOOP REPEAT WHILE") {
            self.repetition()
        } else if self.eat("FOR") {
            self.for_each_row()
        } else {
            self.simple_step()
        }
    }

    fn request_block(&mut self) -> Result<StepKind> {
        let steps = self.steps()?;
        let changes_rows =
            |step: &Step| matches!(&step.kind, StepKind::Sql(sql) if sql.writes() && !sql.is_definition());
        if let Some(other) = steps.iter().find(|step| !changes_rows(step)) {
            return Err(other
                .at
                .error(Code::Syntax, "BEGIN REQUEST holds only INSERT, UPDATE, DELETE and MERGE"));
        }
        self.expect("END REQUEST").map(|()| StepKind::Request(steps))
    }

    /// The branches of IF or CASE. With no `subject` each has a test of its own, so that none is computed in vain.
    fn choice(&mut self, subject: Option<(Expr, bool)>, between: &str, end: &str) -> Result<StepKind> {
        let arms = self.separated(between, |parser| {
            let when = parser.lone_expression()?;
            parser.expect("THEN")?;
            Ok((when, parser.steps()?))
        })?;
        let otherwise = if self.eat("ELSE") { Some(self.steps()?) } else { (end == "END IF").then(Vec::new) };
        self.expect(end)?;
        let (whens, branches): (Vec<_>, Vec<_>) = arms.into_iter().unzip();
        let numbered = whens.into_iter().enumerate();
        let tests = match subject {
            Some(subject) => vec![self.branch_test(Some(subject), numbered.collect())],
            None => numbered.map(|when| self.branch_test(None, vec![when])).collect(),
        };
        Ok(StepKind::Choice { tests, branches, otherwise })
    }

    /// The CASE expression that gives the number of the first of `whens` that is met.
    fn branch_test(&mut self, subject: Option<(Expr, bool)>, whens: Vec<(usize, (Expr, bool))>) -> Operand {
        let has_subquery = subject.iter().chain(whens.iter().map(|(_, when)| when)).any(|(_, has)| *has);
        let at = whens[0].1.0.at;
        let branch = |(number, (when, _)): (usize, (Expr, bool))| {
            (when, Expr { kind: ExprKind::Number(number.to_string()), at })
        };
        let (operand, branches) =
            (subject.map(|(expr, _)| expr.into()), whens.into_iter().map(branch).collect());
        self.operand_of(
            Expr { kind: ExprKind::Case { operand, branches, otherwise: None }, at },
            has_subquery,
        )
    }

    fn loop_test(&mut self, is_written: bool) -> Result<Option<Operand>> {
        let condition = is_written.then(|| self.lone_expression()).transpose()?;
        Ok(condition.map(|condition| self.branch_test(None, vec![(0, condition)])))
    }

    fn repetition(&mut self) -> Result<StepKind> {
        let word = self.advance().text.to_ascii_uppercase();
        let only_while = self.loop_test(word == "WHILE")?;
        if only_while.is_some() {
            self.expect("DO")?;
        }
        let body = self.steps()?;
        if word == "REPEAT" {
            self.expect("UNTIL")?;
        }
        let until = self.loop_test(word == "REPEAT")?;
        self.expect(&format!("END {word}")).map(|()| StepKind::Loop { only_while, body, until })
    }

    fn for_each_row(&mut self) -> Result<StepKind> {
        let row = self.name()?;
        self.expect("AS")?;
        let mut name = row.text.clone();
        if self.peek(1).is("CURSOR") {
            name = self.name()?.text;
            self.expect("CURSOR FOR")?;
        }
        let (source, site) = (self.cursor_query()?, self.site());
        let cursor =
            self.add_cursor(CursorDefinition { name, source, scrolls: false, returns_to: None, site });
        self.expect("DO")?;
        let body = self.steps()?;
        self.expect("END FOR").map(|()| StepKind::For { row, cursor, body })
    }

    /// One that holds no other. It is kept out of the frames that recurse.
    #[inline(never)]
    fn simple_step(&mut self) -> Result<StepKind> {
        let first = self.token;
        let assigns = first.is("SET")
            && !self.peek(1).is("QUERY_BAND")
            && (self.peek(1).is(":") || self.peek(2).is("=") || self.peek(2).is("."));
        Ok(if assigns {
            self.advance();
            let variable = self.assigned()?;
            self.expect("=")?;
            StepKind::Set(variable, self.lone_operand()?)
        } else if self.eat_any("ITERATE LEAVE") {
            let label = self.name()?;
            match self.routine().labels.find(&label, "label")? {
                (site, _) if first.is("LEAVE") => StepKind::Leave(site),
                (site, true) => StepKind::Iterate(site),
                _ => return Err(label.at.error(Code::Syntax, format!("{label} is not the label of a loop"))),
            }
        } else if self.eat("OPEN") {
            StepKind::Open { cursor: self.cursor()?, using: self.using_values()? }
        } else if self.eat("FETCH") {
            self.fetch()?
        } else if self.eat("CLOSE") {
            StepKind::Close(self.cursor()?)
        } else if self.eat_any("RESIGNAL SIGNAL") {
            self.signal(first.is("RESIGNAL"))?
        } else if self.eat("GET DIAGNOSTICS") {
            self.diagnostics()?
        } else if first.is("DECLARE") {
            return Err(first
                .at
                .error(Code::Syntax, "DECLARE must come before the other statements of its block"));
        } else if first.is("ALLOCATE") {
            return Err(first.at.unsupported("ALLOCATE of a cursor for a procedure's result"));
        } else if let Some(dynamic) = self.dynamic_step()? {
            self.routine().may_define = true;
            dynamic
        } else {
            self.sql_step(first.at)?
        })
    }

    fn dynamic_step(&mut self) -> Result<Option<StepKind>> {
        let names = |distance: usize, name: &str| self.peek(distance).unquoted().eq_ignore_ascii_case(name);
        Ok(Some(if self.sees("CALL") && names(1, DBC) && self.peek(2).is(".") && names(3, "SysExecSQL") {
            (0..4).for_each(|_| _ = self.advance());
            StepKind::Immediate(self.parenthesized(Self::lone_operand)?)
        } else if self.eat("EXECUTE IMMEDIATE") {
            StepKind::Immediate(self.lone_operand()?)
        } else if self.eat("PREPARE") {
            let statement = self.dynamic_statement()?;
            self.expect("FROM")?;
            StepKind::Prepare(statement, self.lone_operand()?)
        } else if self.eat("DEALLOCATE PREPARE") {
            StepKind::Deallocate(self.dynamic_statement()?)
        } else if self.sees("EXECUTE") && (self.peek(2).is(";") || self.peek(2).is("USING")) {
            self.advance();
            StepKind::Execute { statement: self.dynamic_statement()?, using: self.using_values()? }
        } else {
            return Ok(None);
        }))
    }

    fn sql_step(&mut self, at: Position) -> Result<StepKind> {
        self.routine().into_depth = Some(self.depth + 1);
        let statement = self.statement()?;
        let routine = self.routine();
        routine.into_depth = None;
        routine.may_define |= statement.is_definition() || matches!(statement, Statement::Call(_));
        let into = std::mem::take(&mut routine.into);
        match (into.first(), statement.unlocked()) {
            (Some(_), Statement::Query(_)) => Ok(StepKind::SelectInto(statement.into(), into)),
            (Some(first), _) => {
                Err(first.name.at.error(Code::Syntax, "only a SELECT that stands alone has INTO"))
            }
            (None, _) => match statement.barred_from_procedures() {
                Some(what) => Err(at.error(Code::Syntax, format!("a procedure cannot run {what}"))),
                None => Ok(StepKind::Sql(statement.into())),
            },
        }
    }

    fn cursor(&mut self) -> Result<usize> {
        let name: Name = self.name()?;
        self.routine().cursor_names.find(&name, "cursor")
    }

    fn using_values(&mut self) -> Result<Vec<Operand>> {
        if self.eat("USING") { self.separated(",", Self::lone_operand) } else { Ok(Vec::new()) }
    }

    fn fetch(&mut self) -> Result<StepKind> {
        let at = self.token.at;
        let from = self.choose(&[("FIRST FROM", true), ("NEXT FROM", false), ("FROM", false)]);
        let (is_first, cursor) = (from.unwrap_or(false), self.cursor()?);
        if is_first && !self.routine().cursors[cursor].scrolls {
            return Err(at.error(Code::Syntax, "FETCH FIRST needs a cursor that is declared SCROLL"));
        }
        self.expect("INTO")?;
        Ok(StepKind::Fetch { cursor, is_first, into: self.separated(",", Self::assigned)? })
    }

    fn signal(&mut self, is_resignal: bool) -> Result<StepKind> {
        let is_bare = is_resignal && (self.at_statement_end() || self.sees("SET"));
        let condition = (!is_bare).then(|| self.signalled()).transpose()?;
        let item = |parser: &mut Self| {
            let item =
                parser.choose(&OF_CONDITION[..SETTABLE]).ok_or_else(|| parser.unexpected("MESSAGE_TEXT"))?;
            parser.expect("=")?;
            Ok((item, parser.lone_operand()?))
        };
        let items = if self.eat("SET") { self.separated(",", item)? } else { Vec::new() };
        Ok(StepKind::Signal { condition, is_resignal, items })
    }

    fn diagnostics(&mut self) -> Result<StepKind> {
        let is_of_condition = !self.peek(1).is("=") && self.eat_any("CONDITION EXCEPTION");
        let number = is_of_condition.then(|| self.lone_operand()).transpose()?;
        let known = if is_of_condition { OF_CONDITION } else { OF_STATEMENT };
        let items = self.separated(",", |parser| {
            let variable = parser.assigned()?;
            parser.expect("=")?;
            for lacking in ["COMMAND_FUNCTION", "COMMAND_FUNCTION_CODE"] {
                parser.refuse(lacking)?;
            }
            let names = || Vec::from_iter(known.iter().map(|(name, _)| *name)).join(" or ");
            Ok((variable, parser.choose(known).ok_or_else(|| parser.unexpected(&names()))?))
        })?;
        Ok(StepKind::Diagnostics { number, items })
    }
}
