//! The keywords of a verb, and their values.

use std::str::FromStr;

use smallvec::SmallVec;

use super::{Argument, Arguments, Condition, KINDS, Leaf, Predicate, Scalar, Verb, Work, collective};
use crate::{Buffer, Communicator, Error, Event, Kernel, Number, Result};

/// There is one static value for each verb.
pub struct Kind {
    /// What `Node#type` gives.
    pub name: &'static str,
    /// What an update of such a node takes, besides `label`. Its verb gives their values in this order.
    pub keywords: &'static [Keyword],
    /// Whether it is one of the driver's plain nodes, which can be disabled, and launched from the device.
    pub(crate) is_plain: bool,
    pub(crate) build: fn(Settings) -> Result<Work>,
}

#[derive(Clone, Copy)]
pub struct Keyword {
    pub name: &'static str,
    pub type_: Type,
    /// How a message names its value.
    pub role: &'static str,
}

/// What a keyword takes.
#[derive(Clone, Copy)]
pub enum Type {
    /// A number or a param.
    Scalar,
    /// The same, or nil for its default.
    OptionalScalar,
    /// Such a size in up to three dimensions.
    Extent,
    Count {
        max: u32,
    },
    /// A number of elements or rows, or nil for its default.
    OptionalCount {
        max: u64,
    },
    Flag,
    Buffer,
    OptionalBuffer,
    /// That type, or nil to take away what a node has.
    Removable(&'static Type),
    /// A buffer, or host data of the dtype of the buffer that another keyword has.
    Source {
        like: &'static str,
    },
    Kernel,
    Arguments,
    Event,
    Predicate,
    Communicator,
    /// One of these Symbols.
    OneOf(&'static [&'static str]),
}

/// One to three dimensions; none if the keyword was not given.
pub type Extent = SmallVec<[Scalar; 1]>;

#[derive(Clone)]
pub enum Setting {
    /// In an update, it puts a keyword back to its default.
    Nil,
    Scalar(Scalar),
    Extent(Extent),
    Buffer(Buffer),
    Kernel(Kernel),
    /// Boxed, since they would make every setting four times as large.
    Arguments(Box<Arguments>),
    Event(Event),
    Predicate(Predicate),
    Communicator(Communicator),
    Symbol(&'static str),
    /// It is only ever reported.
    List(Vec<Setting>),
}

/// Values by keyword.
#[derive(Clone, Default, derive_more::IntoIterator)]
pub struct Settings(Vec<(&'static str, Setting)>);

/// A keyword, and its value if it has one.
#[derive(Clone, Copy)]
pub(crate) struct Given<'a>(&'static str, Option<&'a Setting>);

/// A keyword that has no value.
pub(crate) struct Missing(&'static str);

/// Replaces buffers and Conditions. Each method returns `None` to keep what is there.
pub(crate) trait Rewrite {
    fn buffer(&mut self, _: &Buffer) -> Result<Option<Buffer>>;

    fn condition(&mut self, _: &Condition) -> Result<Option<Condition>> {
        Ok(None)
    }
}

impl Kind {
    /// One that is not made from keywords.
    pub(crate) const fn new(name: &'static str, keywords: &'static [Keyword]) -> Self {
        Self { name, keywords, is_plain: false, build: |_| bail!(Argument, "such a node is not made from keywords") }
    }

    /// The names of those that [`Self::named`] gives.
    pub fn names() -> impl Iterator<Item = &'static str> {
        KINDS.into_iter().map(|kind| kind.name).chain([collective::NAME])
    }

    pub fn named(verb: &str) -> Result<&'static Self> {
        let kind = KINDS.into_iter().find(|kind| kind.name == verb).or_else(|| verb.parse().ok().map(Verb::kind));
        kind.map_or_else(|| bail!(Argument, "unknown verb :{verb}"), Ok)
    }

    pub fn keyword(&self, name: &str) -> Result<&'static Keyword> {
        self.keywords.iter().find(|keyword| keyword.name == name).ok_or_else(|| {
            let known: String = self.keywords.iter().map(|keyword| format!("{}:, ", keyword.name)).collect();
            let problem = format!("a node of type :{} has no {name}: to update", self.name);
            Error::Argument(format!("unknown keyword: :{name}; {problem}; it takes {known}label:"))
        })
    }
}

impl Setting {
    pub(crate) fn count(count: impl Into<Option<usize>>) -> Self {
        count.into().map_or(Self::Nil, |count| Self::Scalar(Number::Signed(count as i64).into()))
    }

    pub(crate) fn flag(flag: bool) -> Self {
        Self::Scalar(Number::Bool(flag).into())
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Keyword {
    pub(crate) const fn new(name: &'static str, type_: Type, role: &'static str) -> Self {
        Self { name, type_, role }
    }
}

/// For each variant, a method that takes a keyword's value out.
macro_rules! takers {
    ($($method:ident: $variant:ident -> $type:ty),*) => {$(
        pub(crate) fn $method(&mut self, name: &'static str) -> Result<$type, Missing> {
            match self.0.iter().rposition(|(key, _)| *key == name).map(|index| self.0.remove(index).1) {
                Some(Setting::$variant(value)) => Ok(value),
                _ => Err(Missing(name)),
            }
        }
    )*};
}

impl<'a> Given<'a> {
    pub fn scalar(self) -> Result<Scalar, Missing> {
        if let Some(Setting::Scalar(scalar)) = self.1 { Ok(*scalar) } else { Err(Missing(self.0)) }
    }

    pub fn buffer(self) -> Result<&'a Buffer, Missing> {
        if let Some(Setting::Buffer(buffer)) = self.1 { Ok(buffer) } else { Err(Missing(self.0)) }
    }

    /// For [`Type::Count`] and [`Type::OptionalCount`], whose ranges were checked when the setting was made.
    pub fn count(self) -> Result<usize, Missing> {
        if let Number::Signed(count) = self.scalar()?.number { Ok(count as usize) } else { Err(Missing(self.0)) }
    }

    pub fn communicator(self) -> Result<&'a Communicator, Missing> {
        if let Some(Setting::Communicator(communicator)) = self.1 { Ok(communicator) } else { Err(Missing(self.0)) }
    }

    /// For [`Type::OneOf`].
    pub fn parsed<T: FromStr>(self) -> Result<T, Missing> {
        if let Some(Setting::Symbol(name)) = self.1 { name.parse().ok() } else { None }.ok_or(Missing(self.0))
    }

    pub fn flag(self) -> Result<bool, Missing> {
        Ok(matches!(self.scalar()?.number, Number::Bool(true)))
    }
}

impl Settings {
    takers!(
        extent: Extent -> Extent, buffer: Buffer -> Buffer, kernel: Kernel -> Kernel,
        arguments: Arguments -> Box<Arguments>, event: Event -> Event
    );

    pub fn with_capacity(keywords: usize) -> Self {
        Self(Vec::with_capacity(keywords))
    }

    pub fn push(&mut self, name: &'static str, setting: Setting) {
        self.0.push((name, setting));
    }

    pub(crate) fn given(&self, name: &'static str) -> Given<'_> {
        Given(name, self.get(name))
    }

    /// [`Self::given`] for each of `keywords`. It takes one pass if the settings are in that order, as a verb's are.
    pub(crate) fn all_given<const COUNT: usize>(&self, keywords: &[Keyword; COUNT]) -> [Given<'_>; COUNT] {
        let (mut all, mut next) = ([Given("", None); COUNT], 0);
        for (given, keyword) in all.iter_mut().zip(keywords) {
            given.0 = keyword.name;
            if let Some((_, setting)) = self.0.get(next).filter(|(name, _)| std::ptr::eq(*name, keyword.name)) {
                (given.1, next) = (Some(setting), next + 1);
            }
        }
        for (name, setting) in &self.0[next..] {
            all.iter_mut().filter(|given| given.0 == *name).for_each(|given| given.1 = Some(setting));
        }
        all
    }

    pub fn get(&self, name: &str) -> Option<&Setting> {
        self.0.iter().rfind(|(key, _)| *key == name).map(|(_, setting)| setting)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &Setting> {
        self.0.iter().map(|(_, setting)| setting)
    }

    /// Where both have a keyword, `later` wins.
    pub(crate) fn merged(mut self, later: impl IntoIterator<Item = (&'static str, Setting)>) -> Self {
        self.extend(later);
        self
    }

    pub(crate) fn scalars_mut(&mut self) -> impl Iterator<Item = &mut Scalar> {
        self.0.iter_mut().flat_map(|(_, setting)| match setting {
            Setting::Scalar(scalar) => vec![scalar],
            Setting::Extent(sizes) => sizes.iter_mut().collect(),
            Setting::Arguments(args) => {
                args.iter_mut().flat_map(Argument::leaves_mut).filter_map(Leaf::scalar_mut).collect()
            }
            _ => Vec::new(),
        })
    }

    /// Returns whether it replaced anything.
    pub(crate) fn rewrite(&mut self, with: &mut impl Rewrite) -> Result<bool> {
        let mut is_changed = false;
        for (_, setting) in &mut self.0 {
            match setting {
                Setting::Buffer(it) | Setting::Predicate(Predicate::Buffer(it)) => {
                    is_changed |= with.buffer(it)?.map(|new| *it = new).is_some()
                }
                Setting::Predicate(Predicate::Condition(it)) => {
                    is_changed |= with.condition(it)?.map(|new| *it = new).is_some()
                }
                Setting::Arguments(args) => {
                    for leaf in args.iter_mut().flat_map(Argument::leaves_mut) {
                        is_changed |= match leaf {
                            Leaf::Buffer(it) => with.buffer(it)?.map(|new| *it = new).is_some(),
                            Leaf::Condition(it) => with.condition(it)?.map(|new| *it = new).is_some(),
                            _ => false,
                        };
                    }
                }
                _ => {}
            }
        }
        Ok(is_changed)
    }
}

impl<const COUNT: usize> From<[(&'static str, Setting); COUNT]> for Settings {
    fn from(pairs: [(&'static str, Setting); COUNT]) -> Self {
        Self(pairs.into())
    }
}

impl Extend<(&'static str, Setting)> for Settings {
    fn extend<I: IntoIterator<Item = (&'static str, Setting)>>(&mut self, pairs: I) {
        self.0.extend(pairs);
    }
}

impl From<Missing> for Error {
    fn from(Missing(name): Missing) -> Self {
        Self::Argument(format!("missing keyword: :{name}"))
    }
}
