# frozen_string_literal: true

require_relative 'json_text'
require_relative 'version'

module Ringprof
  CONFIG_DEFAULTS = {
    application_name: '', app_name: nil, server_address: 'http://localhost:4040',
    basic_auth_username: '', basic_auth_password: '', log_level: 'error', sample_rate: 100,
    oncpu: true, report_pid: false, report_thread_id: false, tags: {}, compression: 'gzip',
    report_encoding: 'pprof', autoinstrument_rails: true, tenant_id: '', http_headers: {},
    auth_token: '', detect_subprocesses: nil, report_thread_name: false, settings: {}
  }.freeze
  private_constant :CONFIG_DEFAULTS

  Config = Struct.new(*CONFIG_DEFAULTS.keys)

  # What Ringprof.configure yields. Environment variables override the fields left at their defaults.
  class Config
    class Invalid < StandardError; end

    SETTING_OF_FIELD = {
      server_address: 'server', basic_auth_username: 'auth-user', basic_auth_password: 'auth-password',
      auth_token: 'auth-token', tenant_id: 'tenant', sample_rate: 'rate', log_level: 'log-level'
    }.freeze
    LABEL_OF_FIELD = { report_pid: 'pid', report_thread_id: 'thread_id', report_thread_name: 'thread_name' }.freeze
    SECRET_FIELDS = %i[basic_auth_password auth_token http_headers settings].freeze
    # A Rails action alone is a hundred frames deep.
    DEPTH = 512
    # The labels that the pyroscope gem sends with every profile. Users' queries may rely on them.
    SDK_TAGS = {
      'process.runtime.name' => RUBY_ENGINE, 'process.runtime.version' => RUBY_ENGINE_VERSION,
      'otel.scope.name' => 'com.grafana.pyroscope/ruby', 'otel.scope.version' => VERSION
    }.freeze
    private_constant :SETTING_OF_FIELD, :LABEL_OF_FIELD, :SECRET_FIELDS, :DEPTH, :SDK_TAGS

    def initialize
      super(*CONFIG_DEFAULTS.values.map(&:dup))
    end

    # The collector's settings, as pairs of a name and a value.
    def to_settings
      given = (from_fields + headers + extras)
              .map { |name, value| [name, text(name, value)] }.reject { |_, value| value.empty? }
      given + fallbacks
    end

    def tag_texts
      pairs(:tags).map { |pair| pair.map { |each| text(:tags, each) } }
    end

    def silent?
      %w[off none].include?(log_level.to_s.strip.downcase)
    end

    def inspect
      shown = to_h.map { |field, value| "#{field}=#{SECRET_FIELDS.include?(field) ? '...' : value.inspect}" }
      "#<Ringprof::Config #{shown.join(', ').gsub(%r{//[^/\s]*@}, '//...@')}>"
    end
    alias to_s inspect

    private

    def from_fields
      changed = SETTING_OF_FIELD.reject { |field, _| self[field] == CONFIG_DEFAULTS[field] }
      changed.to_h { |field, name| [name, self[field]] }.merge(
        'app' => app_name.to_s.empty? ? application_name : app_name,
        'profile' => oncpu ? nil : 'cpu,wall',
        'subprocesses' => detect_subprocesses == false ? 'off' : nil,
        'labels' => LABEL_OF_FIELD.select { |field, _| self[field] }.values.join(','),
        'tags' => tag_texts.empty? ? nil : JsonText.object(tag_texts)
      ).to_a
    end

    def headers
      pairs(:http_headers).map { |name, value| ['header', "#{name}: #{value}"] }
    end

    def extras
      pairs(:settings).flat_map { |name, values| Array(values).map { |value| [name.to_s.tr('_', '-'), value] } }
    end

    # The collector applies these last, and only where no field or variable is set.
    def fallbacks
      { 'server' => CONFIG_DEFAULTS[:server_address], 'depth' => DEPTH.to_s, 'label-names' => 'as-given',
        'tags' => JsonText.object(SDK_TAGS) }.map { |name, value| ["sdk-default:#{name}", value] }
    end

    def pairs(field)
      value = self[field] || {}
      raise Invalid, "#{field} must be a Hash, not #{value.class}" unless value.respond_to?(:each_pair)

      value.to_h.to_a
    end

    def text(name, value)
      string = value.to_s
      string = string.dup.force_encoding('UTF-8') if [Encoding::BINARY, Encoding::US_ASCII].include?(string.encoding)
      string = string.encode('UTF-8', invalid: :replace, undef: :replace).scrub
      raise Invalid, "#{name} must not hold a NUL byte" if string.include?("\0")

      string
    end
  end
end
