# frozen_string_literal: true

require "cuda_graph"
require "json"
require_relative "tokenizer"

module Embeddings
  # A sentence-transformers folder: sizes, a tokenizer, and weights on the device.
  class Model
    FILES = %w[config.json vocab.txt model.safetensors].freeze
    # What the example computes. Another value would give wrong vectors, with no other sign.
    SUPPORTED = {
      "config.json" => { "model_type" => "bert", "hidden_act" => "gelu", "position_embedding_type" => "absolute" },
      "tokenizer_config.json" => { "do_lower_case" => true },
      "1_Pooling/config.json" => { "pooling_mode_mean_tokens" => true }
    }.freeze

    attr_reader :width, :inner_width, :heads, :layers, :epsilon, :max_tokens, :tokenizer

    def initialize(folder)
      @folder = folder
      check_folder
      read_settings
      vocabulary = Text.read(path("vocab.txt")).split("\n")
      @tokenizer = Tokenizer.new(vocabulary)
      @weights = CudaGraph::Safetensors.load(path("model.safetensors"))
      check_lengths(vocabulary.length)
    end

    def weight(name)
      buffer = @weights.fetch(name) { raise Error, "#{path("model.safetensors")} has no tensor #{name}" }
      buffer.dtype == :float32 ? buffer : raise(Error, "#{name} is #{buffer.dtype}, but the example needs float32")
    end

    private

    def path(name) = File.join(@folder, name)

    def check_folder
      raise Error, "#{@folder} is not a folder" unless File.directory?(@folder)

      missing = FILES.reject { |name| File.file?(path(name)) }
      raise Error, "#{@folder} is not a model's folder: it has no #{missing.join(" and no ")}" if missing.any?

      SUPPORTED.each do |name, wanted|
        key, value = settings(name).slice(*wanted.keys).find { |pair| !wanted.to_a.include?(pair) }
        raise Error, "#{path(name)} has #{key}: #{value.to_json}, but the example needs #{wanted[key].to_json}" if key
      end
    end

    def read_settings
      @width, @inner_width, @heads, @layers, positions =
        %w[hidden_size intermediate_size num_attention_heads num_hidden_layers max_position_embeddings]
        .map { |key| number("config.json", key, Integer) }
      @epsilon = number("config.json", "layer_norm_eps", Float, 1e-12)
      @max_tokens = number("sentence_bert_config.json", "max_seq_length", Integer, 256).clamp(2..).clamp(..positions)
      raise Error, "#{path("config.json")} has #{heads} heads, which do not divide #{width}" if (width % heads).nonzero?
    end

    # The kernels trust these.
    def check_lengths(words)
      { "word" => words, "position" => max_tokens, "token_type" => 1 }.each do |table, rows|
        next if weight("embeddings.#{table}_embeddings.weight").length >= rows * width

        raise Error, "the files in #{@folder} are of different models: the #{table} embeddings lack #{rows} rows"
      end
      found = %w[embeddings.LayerNorm encoder.layer.0.intermediate.dense].map { |name| weight("#{name}.bias").length }
      raise Error, "the weights in #{@folder} do not have the sizes in config.json" if found != [width, inner_width]
    end

    def number(name, key, type, default = nil)
      value = settings(name).fetch(key, default)
      value.is_a?(type) && value.positive? ? value : raise(Error, "#{path(name)} needs a positive #{type} for #{key}")
    end

    def settings(name)
      return {} unless File.exist?(path(name))

      Hash.try_convert(JSON.parse(Text.read(path(name)))) || raise(JSON::ParserError)
    rescue JSON::ParserError
      raise Error, "#{path(name)} is not a JSON object"
    end
  end
end
