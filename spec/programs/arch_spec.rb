# frozen_string_literal: true

RSpec.describe CudaGraph::Arch do
  cards = %w[7.5 8.0 8.6 8.7 8.9 9.0 10.0 10.1 10.3 11.0 12.0 12.1]

  # A mark for each of those cards: whether it runs the target as PTX, and as a cubin.
  {
    "sm_75" => %w[xxxxxxxxxxxx x...........],
    "sm_80" => %w[.xxxxxxxxxxx .xx.x.......],
    "sm_86" => %w[..xxxxxxxxxx ..x.x.......],
    "sm_87" => %w[...xxxxxxxxx ...x........],
    "sm_89" => %w[....xxxxxxxx ....x.......],
    "sm_90" => %w[.....xxxxxxx .....x......],
    "sm_90a" => %w[.....x...... .....x......],
    "sm_100" => %w[......xxxxxx ......x.x...],
    "sm_100f" => %w[......x.x... ......x.x...],
    "sm_100a" => %w[......x..... ......x.....],
    "sm_101" => %w[.......xxxxx .......x....],
    "sm_101f" => %w[.......x.... .......x....],
    "sm_103" => %w[........xxxx ........x...],
    "sm_103f" => %w[........x... ........x...],
    "sm_103a" => %w[........x... ........x...],
    "sm_110" => %w[.........xxx .........x..],
    "sm_110f" => %w[.........x.. .........x..],
    "sm_110a" => %w[.........x.. .........x..],
    "sm_120" => %w[..........xx ..........xx],
    "sm_120f" => %w[..........xx ..........xx],
    "sm_120a" => %w[..........x. ..........x.],
    "sm_121" => %w[...........x ...........x],
    "sm_121f" => %w[...........x ...........x],
    "sm_121a" => %w[...........x ...........x]
  }.each do |target, marks|
    it "knows which cards run #{target}" do
      found = %i[ptx cubin].map do |image|
        cards.map { |card| described_class.compatible?(target, card, image:) ? "x" : "." }.join
      end
      expect(found).to eq(marks)
    end
  end

  it "judges PTX by default, under either name of its target" do
    expect(%w[sm_80 compute_80 compute_80a].map { |target| described_class.compatible?(target, "9.0") })
      .to eq([true, true, false])
  end

  it "refuses what is not a target, a capability or a kind of image" do
    ["90", "sm_", "sm_9", "sm_90x", "sm_90af", "sm_+90", "sm_é", "sm_#{"9" * 30}"].each do |target|
      expect { described_class.compatible?(target, "9.0") }.to raise_error(ArgumentError, /such as sm_90/)
    end
    ["90", "9.", "9.10", "9.0.1", "-9.0", "sm_90", ""].each do |capability|
      expect { described_class.compatible?("sm_90", capability) }.to raise_error(ArgumentError, /such as "9.0"/)
    end
    expect { described_class.compatible?("sm_90", "9.0", image: :fatbin) }.to raise_error(ArgumentError, /:cubin/)
    expect { described_class.compatible?(nil, "9.0") }.to raise_error(TypeError)
  end
end
