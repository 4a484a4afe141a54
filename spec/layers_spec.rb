# frozen_string_literal: true

require "spec_helper"

RSpec.describe "The folders of the extension" do
  # The folders that a file names, itself or through a type that the crate's root exports.
  def imports(file, root)
    exported = File.binread("#{root}/lib.rs").scan(/^pub use (\w+)::(.*?);/m).flat_map do |home, names|
      names.scan(/\w+/).product([home])
    end.to_h
    names = File.binread(file).gsub(%r{//.*}, "").scan(/crate::(\{.*?\}|\w+)/m).join(" ").scan(/\w+/)
    names.map { |name| exported.fetch(name, name) }
  end

  {
    "cuda_graph" => %w[gc thread convert api],
    "engine" => %w[host communicator memory program op graph plan analysis passes queue executable archive]
  }.each do |crate, folders|
    it "import only those before them in ext/#{crate}" do
      root = "#{Helpers::ROOT}/ext/#{crate}/src"
      backwards = folders.each_with_index.flat_map do |folder, index|
        later = folders.drop(index + 1)
        Dir["#{root}/#{folder}/**/*.rs"].flat_map { |file| [file].product(imports(file, root) & later) }
      end
      found = Dir["*/*.rs", base: root].map { |file| File.dirname(file) }.uniq
      expect([found, backwards]).to match([match_array(folders), []])
    end
  end
end
