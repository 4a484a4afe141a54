use std::sync::Arc;

use cuda_graph_interpreter::{Execution, Fault, FaultKind, Finding, Footprint, Host, Launch, Memory, Module};

pub const WORDS: usize = 1024;

#[derive(Default)]
pub struct Recorder {
    pub printed: String,
    pub conditions: Vec<(u64, u32)>,
}

impl Host for Recorder {
    fn set_conditional(&mut self, handle: u64, value: u32) -> bool {
        self.conditions.push((handle, value));
        handle != 0
    }

    fn print(&mut self, text: &[u8]) {
        self.printed += &String::from_utf8_lossy(text);
    }
}

/// A kernel `k(int, unsigned*)` over one buffer of `WORDS` words.
///
/// Its body finds the buffer in `buf`, its thread's index in `t` and the address of that word in
/// `own`. It may use `p q`, `h`, `r a b c` and `x y z`, of 1, 16, 32 and 64 bits.
#[derive(Clone)]
pub struct Kernel {
    pub text: String,
    pub launch: Launch,
    pub input: Vec<u32>,
    pub slice: u64,
}

pub struct Finished {
    pub words: Vec<u32>,
    pub host: Recorder,
    pub footprint: Footprint,
    pub address: u64,
    pub executed: u64,
    pub findings: Vec<Finding>,
}

pub fn kernel(body: &str) -> Kernel {
    kernel_with("", body)
}

pub fn kernel_with(declarations: &str, body: &str) -> Kernel {
    let text = format!(
        ".version 8.8\n.target sm_100\n.address_size 64\n{declarations}
        .entry k(.param .u32 number, .param .u64 buffer) {{
            .reg .pred p, q; .reg .b16 h; .reg .b32 t, r, a, b, c; .reg .b64 buf, own, x, y, z;
            .loc 1 1 0
            ld.param.u64 buf, [buffer]; mov.u32 t, %tid.x; mad.wide.u32 own, t, 4, buf;
            {body}
        }}
        .file 1 \"/somewhere/k.cu\"\n.file 2 \"library.h\""
    );
    let launch = Launch {
        symbol: "k".into(),
        grid: [1; 3],
        block: [32, 1, 1],
        cluster: None,
        is_cooperative: false,
        dynamic_shared_bytes: 0,
        parameters: Vec::new(),
        sm_count: 4,
        budget: 2_000_000,
        is_sanitized: true,
        slices: Vec::new(),
    };
    Kernel { text, launch, input: Vec::new(), slice: 10_000 }
}

impl Kernel {
    pub fn threads(mut self, count: u32) -> Self {
        self.launch.block[0] = count;
        self
    }

    pub fn blocks(mut self, count: u32) -> Self {
        self.launch.grid[0] = count;
        self
    }

    pub fn cluster(mut self, blocks: u32) -> Self {
        self.launch.cluster = Some([blocks, 1, 1]);
        self
    }

    pub fn cooperative(mut self) -> Self {
        self.launch.is_cooperative = true;
        self
    }

    pub fn input(mut self, words: impl IntoIterator<Item = u32>) -> Self {
        self.input = words.into_iter().collect();
        self
    }

    pub fn start(&self, memory: &mut Memory) -> Result<(Execution, u64), Fault> {
        let source = ptx::parse(&self.text).unwrap();
        let module = Arc::new(Module::load(Arc::new(source), memory)?);
        let address = memory.allocate(4 * WORDS, "uint32 buffer").unwrap();
        let input: Vec<_> = self.input.iter().flat_map(|word| word.to_le_bytes()).collect();
        memory.bytes_mut(address, input.len()).unwrap().copy_from_slice(&input);
        let parameters = [7, address].map(u64::to_le_bytes).concat();
        Ok((Execution::start(&module, Launch { parameters, ..self.launch.clone() })?, address))
    }

    pub fn try_run(&self) -> Result<Finished, Fault> {
        let (mut memory, mut host) = (Memory::default(), Recorder::default());
        let (mut execution, address) = self.start(&mut memory)?;
        while !execution.advance(&mut memory, &mut host, self.slice)? {}
        let (words, _) = memory.bytes(address, 4 * WORDS).unwrap().as_chunks();
        let words = words.iter().map(|word| u32::from_le_bytes(*word)).collect();
        let (executed, findings) = (execution.executed(), execution.take_findings());
        Ok(Finished { words, host, address, executed, findings, footprint: execution.into_footprint() })
    }

    #[track_caller]
    pub fn run(&self) -> Finished {
        self.try_run().unwrap_or_else(|fault| panic!("{fault}\n{}", self.text))
    }

    /// Checks that each thread left `expected` in its own word.
    #[track_caller]
    pub fn leaves(&self, expected: impl Fn(u32) -> u32) {
        let expected: Vec<_> = (0..self.launch.block[0]).map(expected).collect();
        assert_eq!(self.run().words[..expected.len()], expected, "{}", self.text);
    }

    /// Checks that the sanitizer's first finding contains `words`.
    #[track_caller]
    pub fn is_reported(&self, words: &str) {
        let findings = self.run().findings;
        assert!(findings.first().is_some_and(|first| first.message.contains(words)), "{findings:?}\n{}", self.text);
    }

    #[track_caller]
    pub fn is_clean(&self) {
        assert_eq!(self.run().findings, [], "{}", self.text);
    }

    /// Checks that the kernel faults, with a message that contains `words`.
    #[track_caller]
    pub fn faults(&self, kind: FaultKind, words: &str) {
        let Err(fault) = self.try_run() else { panic!("no fault in {}", self.text) };
        assert!(fault.kind == kind && fault.message.contains(words), "{fault:?}");
    }
}

/// A seeded xorshift generator.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        self.0
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.bits() % bound as u64) as usize
    }
}
