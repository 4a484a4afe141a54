//! Collectives: work that the ranks of a communicator do together.

use smallvec::SmallVec;
use strum::{VariantArray, VariantNames};

use super::{Barrier, Buffers, Difference, Effects, Keyword, Kind, Op, Reason, Setting, Settings, Setup, Type, Work};
use crate::communicator::MAX_SIZE;
use crate::cost::Cost;
use crate::{Buffer, Communicator, DType, Device, Result};

/// The type of the nodes of all the verbs.
pub(super) const NAME: &str = "collective";

const COMMUNICATOR: Keyword = Keyword::new("communicator", Type::Communicator, "the communicator");
const BUFFER: Keyword = Keyword::new("buffer", Type::Buffer, "the buffer");
const FROM: Keyword = Keyword::new("from", Type::Buffer, "from:");
const TO: Keyword = Keyword::new("to", Type::Buffer, "to:");
const OP: Keyword = Keyword::new("op", Type::OneOf(<Reduction as VariantNames>::VARIANTS), "op:");
const PEER: Type = Type::OptionalCount { max: MAX_SIZE as u64 };

const fn kind(keywords: &'static [Keyword], build: fn(Settings) -> Result<Work>) -> Kind {
    Kind { build, ..Kind::new(NAME, keywords) }
}

/// By [`Verb`].
static KINDS: [Kind; 5] = [
    kind(&[COMMUNICATOR, BUFFER, OP, Keyword { type_: Type::OptionalBuffer, ..TO }], |it| Verb::AllReduce.build(&it)),
    kind(&[COMMUNICATOR, BUFFER, Keyword::new("root", Type::Count { max: MAX_SIZE }, "root:")], |it| {
        Verb::Broadcast.build(&it)
    }),
    kind(&[COMMUNICATOR, FROM, TO], |it| Verb::AllGather.build(&it)),
    kind(&[COMMUNICATOR, FROM, TO, OP], |it| Verb::ReduceScatter.build(&it)),
    kind(
        &[
            COMMUNICATOR,
            Keyword::new("send", Type::OptionalBuffer, "send:"),
            Keyword::new("to", PEER, "the rank to:"),
            Keyword::new("receive", Type::OptionalBuffer, "receive:"),
            Keyword::new("from", PEER, "the rank from:"),
        ],
        |it| Verb::Exchange.build(&it),
    ),
];

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Verb {
    AllReduce,
    Broadcast,
    AllGather,
    ReduceScatter,
    Exchange,
}

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Reduction {
    Sum,
    Prod,
    Min,
    Max,
    Avg,
}

#[derive(PartialEq)]
pub enum Transfer {
    AllReduce { from: Buffer, to: Buffer, op: Reduction },
    Broadcast { buffer: Buffer, root: u32 },
    AllGather { from: Buffer, to: Buffer },
    ReduceScatter { from: Buffer, to: Buffer, op: Reduction },
    Exchange { send: Option<Message>, receive: Option<Message> },
}

/// One half of an exchange. It is never empty.
#[derive(PartialEq)]
pub struct Message {
    pub buffer: Buffer,
    pub peer: u32,
}

pub struct Collective {
    pub communicator: Communicator,
    pub verb: Verb,
    pub transfer: Transfer,
    /// As they were given, so that the default of `to` follows a change of buffer.
    given: Settings,
}

impl Verb {
    pub(super) fn kind(self) -> &'static Kind {
        &KINDS[self as usize]
    }

    pub fn from_index(index: usize) -> Option<Self> {
        <Self as VariantArray>::VARIANTS.get(index).copied()
    }

    fn build(self, settings: &Settings) -> Result<Work> {
        let latest = |keyword: &Keyword| Some((keyword.name, settings.get(keyword.name)?.clone()));
        let given = Settings::default().merged(self.kind().keywords.iter().filter_map(latest));
        let communicator = given.given("communicator").communicator()?.clone();
        for setting in given.values() {
            if let Setting::Buffer(buffer) = setting {
                communicator.device().expect("the communicator", buffer.device(), "the buffer")?;
            }
        }
        let transfer = Reader { verb: self, communicator: &communicator, given: &given }.transfer()?;
        Ok(Work::Collective(Collective { communicator, verb: self, transfer, given }.into()))
    }
}

/// Checks the keywords of one verb.
struct Reader<'a> {
    verb: Verb,
    communicator: &'a Communicator,
    given: &'a Settings,
}

impl Reader<'_> {
    fn transfer(&self) -> Result<Transfer> {
        let buffer = |name| self.given.given(name).buffer().cloned();
        Ok(match self.verb {
            Verb::AllReduce => {
                let from = buffer("buffer")?;
                let to = buffer("to").unwrap_or_else(|_| from.clone());
                self.check_part(("the buffer", &from), ("to:", &to), [0, 1])?;
                Transfer::AllReduce { op: self.reduction(&from)?, from, to }
            }
            Verb::Broadcast => Transfer::Broadcast { buffer: buffer("buffer")?, root: self.rank("root")? },
            Verb::AllGather => {
                let (from, to) = (buffer("from")?, buffer("to")?);
                self.check_part(("from:", &from), ("to:", &to), self.own_part())?;
                Transfer::AllGather { from, to }
            }
            Verb::ReduceScatter => {
                let (from, to) = (buffer("from")?, buffer("to")?);
                self.check_part(("to:", &to), ("from:", &from), self.own_part())?;
                Transfer::ReduceScatter { op: self.reduction(&from)?, from, to }
            }
            Verb::Exchange => self.exchange()?,
        })
    }

    fn own_part(&self) -> [usize; 2] {
        [self.communicator.rank(), self.communicator.size()].map(|it| it as usize)
    }

    /// `whole` must be `count` times `part`. They may overlap only if `part` is the one at `index` there.
    fn check_part(
        &self,
        (part_name, part): (&str, &Buffer),
        (whole_name, whole): (&str, &Buffer),
        [index, count]: [usize; 2],
    ) -> Result<()> {
        let (verb, both) = (self.verb, || format!("{part_name} is {part} and {whole_name} is {whole}"));
        if part.dtype() != whole.dtype() {
            bail!(Type, "{verb} does not convert, but {}", both());
        }
        match part.length().checked_mul(count) == Some(whole.length()) {
            false if verb == Verb::AllReduce => bail!(Argument, "{verb} needs equal lengths, but {}", both()),
            false => {
                bail!(Argument, "{verb} over {count} ranks needs {count} times as much in {whole_name}, but {}", both())
            }
            true if part.overlaps(whole) && part.offset != whole.offset + index * part.bytesize() => bail!(
                Argument,
                "{verb} works in place only if {part_name} is at element {} of {whole_name}; any other overlap is \
                 undefined on a GPU",
                index * part.length()
            ),
            true => Ok(()),
        }
    }

    fn reduction(&self, buffer: &Buffer) -> Result<Reduction> {
        if matches!(buffer.dtype(), DType::I16 | DType::U16) {
            bail!(Type, "NCCL has no arithmetic on 16-bit integers, so {} cannot take {buffer}", self.verb);
        }
        Ok(self.given.given("op").parsed()?)
    }

    fn rank(&self, keyword: &'static str) -> Result<u32> {
        match (self.given.given(keyword).count()? as u32, self.communicator.size()) {
            (rank, size) if rank < size => Ok(rank),
            (rank, size) => bail!(Argument, "{keyword}: must be a rank within 0..{}, not {rank}", size - 1),
        }
    }

    fn message(&self, data: &'static str, peer: &'static str) -> Result<Option<Message>> {
        match (self.given.given(data).buffer().ok(), self.given.given(peer).count().is_ok()) {
            (Some(buffer), true) => {
                Ok(Some(Message { buffer: buffer.clone(), peer: self.rank(peer)? }).filter(|_| buffer.length() > 0))
            }
            (None, false) => Ok(None),
            _ => bail!(Argument, "exchange takes {data}: and {peer}: together, or nil for both"),
        }
    }

    fn exchange(&self) -> Result<Transfer> {
        let (send, receive) = (self.message("send", "to")?, self.message("receive", "from")?);
        if send.as_ref().zip(receive.as_ref()).is_some_and(|(send, receive)| send.buffer.overlaps(&receive.buffer)) {
            bail!(Argument, "exchange's send: and receive: overlap, which a GPU leaves undefined");
        }
        let own = self.communicator.rank();
        let [sent, received] = [&send, &receive].map(|it| it.as_ref().filter(|it| it.peer == own).map(Message::shape));
        if sent != received {
            bail!(Argument, "rank {own} can send to itself only what it receives from itself, in the same exchange");
        }
        Ok(Transfer::Exchange { send, receive })
    }
}

impl Message {
    pub fn shape(&self) -> (usize, DType) {
        (self.buffer.length(), self.buffer.dtype())
    }
}

impl Collective {
    /// What this rank reads.
    pub fn input(&self) -> Option<&Buffer> {
        match &self.transfer {
            Transfer::AllReduce { from, .. }
            | Transfer::AllGather { from, .. }
            | Transfer::ReduceScatter { from, .. } => Some(from),
            Transfer::Broadcast { buffer, root } => (*root == self.communicator.rank()).then_some(buffer),
            Transfer::Exchange { send, .. } => send.as_ref().map(|it| &it.buffer),
        }
    }

    /// What this rank writes.
    pub fn output(&self) -> Option<&Buffer> {
        match &self.transfer {
            Transfer::AllReduce { to, .. } | Transfer::AllGather { to, .. } | Transfer::ReduceScatter { to, .. } => {
                Some(to)
            }
            Transfer::Broadcast { buffer, root } => (*root != self.communicator.rank()).then_some(buffer),
            Transfer::Exchange { receive, .. } => receive.as_ref().map(|it| &it.buffer),
        }
    }

    /// The ranks that an exchange names.
    pub fn peers(&self) -> SmallVec<[u32; 2]> {
        let Transfer::Exchange { send, receive } = &self.transfer else { return SmallVec::new() };
        send.iter().chain(receive).map(|message| message.peer).collect()
    }
}

impl Op for Collective {
    fn kind(&self) -> &'static Kind {
        self.verb.kind()
    }

    fn device(&self) -> Option<Device> {
        Some(self.communicator.device())
    }

    fn settings(&self) -> Settings {
        self.given.clone()
    }

    fn report(&self) -> Settings {
        let to = self.output().filter(|_| self.verb == Verb::AllReduce).map(|to| ("to", Setting::Buffer(to.clone())));
        self.settings().merged([("verb", Setting::Symbol(self.verb.into()))].into_iter().chain(to))
    }

    fn buffers(&self) -> Buffers<'_> {
        self.given
            .values()
            .filter_map(|it| if let Setting::Buffer(buffer) = it { Some(buffer) } else { None })
            .collect()
    }

    fn unfit_for_body(&self) -> Option<&'static str> {
        Some("a collective")
    }

    fn is_empty(&self) -> bool {
        self.input().into_iter().chain(self.output()).all(|buffer| buffer.length() == 0)
    }

    /// The first exchange between two ranks connects them, and waits for a peer in another process.
    fn setup(&self) -> Option<Setup> {
        let (own, peers) = (self.communicator.clone(), self.peers());
        let is_connected = own.transport().is_connected(own.rank(), &peers);
        (!is_connected).then(|| Box::new(move || own.explaining(|| own.transport().connect(own.rank(), &peers))) as _)
    }

    fn runs_as(&self, other: &Work) -> bool {
        let Work::Collective(other) = other else { return false };
        self.communicator.id() == other.communicator.id() && self.transfer == other.transfer
    }

    fn difference(&self, new: &Work) -> Option<Difference> {
        let Work::Collective(new) = new else { return None };
        (self.verb != new.verb).then(|| (Reason::NodeType, format!("does {}", self.verb), format!("does {}", new.verb)))
    }

    fn effects(&self) -> Result<Effects<'_>, Barrier> {
        let accesses: SmallVec<[(&Buffer, bool); 4]> =
            self.input().map(|it| (it, false)).into_iter().chain(self.output().map(|it| (it, true))).collect();
        let bytes = accesses.iter().map(|(buffer, _)| buffer.bytesize()).max().unwrap_or(0);
        Ok(Effects { accesses, cost: Cost::of_collective(bytes) })
    }
}
