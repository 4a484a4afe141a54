#!/usr/bin/env ruby
# frozen_string_literal: true

# Semantic search with sentence-transformers/all-MiniLM-L6-v2, served from several threads.
# The cache of graphs is in embeddings/encoder.rb, and the work that each captures in embeddings/bert.rb.

$LOAD_PATH.unshift(File.expand_path("../lib", __dir__)) # Not needed once the gem is installed.
require_relative "embeddings/encoder"

USAGE = <<~TEXT
  Usage: examples/embeddings.rb MODEL_FOLDER [DOCUMENTS QUERY...]

  DOCUMENTS is a text file with a document on each line. Fetch the model with Hugging Face's client:
    hf download sentence-transformers/all-MiniLM-L6-v2 config.json vocab.txt model.safetensors --local-dir MODEL_FOLDER
TEXT
DOCUMENTS = ["Knead the dough, then let it rise.", "The goalkeeper saved a late penalty.",
             "Jupiter has dozens of moons.", "The bank raised its interest rates."].freeze
QUERIES = ["How is bread made?", "planets of the solar system"].freeze
THREADS = 4

# Like `map`, with THREADS items under way at once.
def serve(requests)
  waiting = Queue.new(requests.each_index.to_a).close
  answers = []
  workers = Array.new(THREADS) do
    Thread.new do
      Thread.current.report_on_exception = false
      while (index = waiting.pop)
        answers[index] = yield requests[index]
      end
    end
  end
  workers.each(&:join)
  answers
end

folder, file, *queries = ARGV.map { |argument| argument.dup.force_encoding(Encoding::UTF_8) }
abort USAGE if folder.nil? || folder.start_with?("-") || (file && queries.empty?)

begin
  documents = file ? Embeddings::Text.read(file).lines.map(&:strip).reject(&:empty?) : DOCUMENTS
  raise Embeddings::Error, "#{file} has no documents" if documents.empty?

  queries = QUERIES unless file
  encoder = Embeddings::Encoder.new(folder, copies: THREADS)
  vectors = serve(queries + documents) { |text| encoder.embed(text) }
rescue Embeddings::Error, CudaGraph::Error, SystemCallError => e
  abort "embeddings: #{e.message}"
end

# The vectors have length 1, so a dot product is a cosine.
queries.zip(vectors.shift(queries.length)) do |query, wanted|
  scores = vectors.map { |vector| vector.zip(wanted).sum { |a, b| a * b } }
  puts query
  scores.zip(documents).max_by(3, &:first).each { |score, text| puts format("  %<score>6.3f  %<text>s", score:, text:) }
end

sections = encoder.profile.by(:section).map { |name, entry| "#{name || "other"} #{(100 * entry.share).round}%" }
puts "", "backend: #{CudaGraph.backend}", "time: #{sections.join(", ")}"
encoder.stats.each { |name, count| puts "cache #{name}: #{count}" }
