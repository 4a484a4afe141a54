# frozen_string_literal: true

RSpec.describe "Rebinding random slices" do
  def random_range(random) = random.rand(64).then { |first| first...[first + (2**random.rand(0.0..5.0)).to_i, 64].min }

  def view(buffer, range) = buffer.slice(range.first, range.size)

  def overlap?(one, other) = one.first < other.end && other.first < one.end

  def suits?(key, uses) = uses.select { overlap?(_1, key) }.then { |met| met.any? && met.all? { key.cover?(_1) } }

  # Whether each use moves; nil if the keys must be refused.
  def model(uses, keys)
    return if overlap?(*keys) || !keys.all? { |key| suits?(key, uses) }

    uses.map { |use| keys.any? { |key| key.cover?(use) } }
  end

  def sums(uses) = Array.new(64) { |cell| uses.count { |use| use.cover?(cell) } }

  it "moves just the uses that lie within a key, or refuses and moves none" do
    refusals = Array.new(300) do |seed|
      random = Random.new(seed)
      uses = Array.new(4) { random_range(random) }
      keys = [uses.first, [uses.last, random_range(random)].sample(random:)]
      next if keys.uniq.one?

      old, new = Array.new(2) { ints(*[0] * 64) }
      executable = capture { |stream| uses.each { add(stream, view(old, _1), 1) } }.instantiate
      rebind = -> { executable.rebind(keys.to_h { [view(old, _1), view(new, _1)] }) }
      moves = model(uses, keys)
      moves ? rebind.call : expect(&rebind).to(raise_error(ArgumentError, /cannot rebind/))
      moved, stayed = uses.partition.with_index { |_, index| moves&.at(index) }
      expect([seed, executable.run && old.to_a, new.to_a]).to eq([seed, sums(stayed), sums(moved)])
      moves.nil?
    end
    expect(refusals.compact.tally).to match(true => be > 20, false => be > 20)
  end
end
