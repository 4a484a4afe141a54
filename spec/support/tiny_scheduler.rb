# frozen_string_literal: true

# The least that Ruby accepts as a Fiber scheduler: sleeps and locks, but no IO.
class TinyScheduler
  # Runs each callable in a Fiber of a new thread, and returns their values.
  def self.run(*jobs)
    values = []
    thread = Thread.new do
      Thread.current.report_on_exception = false
      Fiber.set_scheduler(scheduler = new)
      jobs.each_with_index { |job, index| Fiber.schedule { values[index] = job.call } }
      scheduler.run
    end
    thread.join && values
  ensure
    thread&.kill
  end

  def initialize
    @deadlines = {}
    @unblocked = Thread::Queue.new
  end

  def run
    until @deadlines.empty?
      due = Array.new(@unblocked.size) { @unblocked.pop } | @deadlines.select { |_, time| time <= now }.keys
      due.each { |fiber| fiber.resume if @deadlines.key?(fiber) }
      sleep(0.0001)
    end
  end

  # Ruby would otherwise call #run as the thread ends.
  def close = nil

  def fiber(&block) = Fiber.new(blocking: false, &block).tap(&:resume)

  def kernel_sleep(seconds = nil) = block(nil, seconds)

  def block(_blocker, seconds = nil)
    @deadlines[Fiber.current] = now + (seconds || Float::INFINITY)
    Fiber.yield
    true
  ensure
    @deadlines.delete(Fiber.current)
  end

  def unblock(_blocker, fiber) = @unblocked << fiber

  def io_wait(_io, events, _timeout) = kernel_sleep(0.001) && events

  def fiber_interrupt(fiber, error) = fiber.raise(error)

  private

  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
end
