# frozen_string_literal: true

# rails_app.rb early|late: whether the profiler is configured before or after Rails is loaded.
gem 'actionpack'
require 'ringprof'
require_relative 'work'

Pyroscope.configure if ARGV[0] == 'early'
require 'logger'
require 'rails'
require 'action_controller/railtie'

class App < Rails::Application
  config.eager_load = false
  config.logger = Logger.new(nil)
  config.secret_key_base = 'test'
  config.hosts.clear
end
App.initialize!

class OrdersController < ActionController::Base
  before_action :check_login
  def index = render(plain: spin(60))
  def check_login = spin(60)
end

class ItemsController < ActionController::API
  def show = render(json: spin(60))
end

App.routes.draw do
  get 'orders' => 'orders#index'
  get 'items/:id' => 'items#show'
end
Pyroscope.configure unless ARGV[0] == 'early'
{ '/orders' => App, '/items/7' => Ringprof::Middleware.new(App) }.each do |path, app|
  status, _, body = app.call(Rack::MockRequest.env_for(path))
  body.close
  puts status
end
