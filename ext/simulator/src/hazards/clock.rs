//! Vector clocks over streams.

use engine::backend::Handle;

/// For some streams, the time of the latest step there that comes before this point. It is sorted by stream.
#[derive(Clone, Default)]
pub struct Clock(Vec<(Handle, u64)>);

impl Clock {
    /// 0 if no step of `stream` comes before it.
    pub(super) fn time_of(&self, stream: Handle) -> u64 {
        self.find(stream).map_or(0, |index| self.0[index].1)
    }

    pub(super) fn advance(&mut self, stream: Handle, time: u64) {
        match self.find(stream) {
            Ok(index) => self.0[index].1 = time.max(self.0[index].1),
            Err(index) => self.0.insert(index, (stream, time)),
        }
    }

    pub fn join(&mut self, other: &Self) {
        other.0.iter().for_each(|&(stream, time)| self.advance(stream, time));
    }

    pub(super) fn retain(&mut self, keeps: impl Fn(Handle) -> bool) {
        self.0.retain(|&(stream, _)| keeps(stream));
    }

    fn find(&self, stream: Handle) -> Result<usize, usize> {
        self.0.binary_search_by_key(&stream, |&(stream, _)| stream)
    }
}
