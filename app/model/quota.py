from app.model.base import Resource


class ResourceQuota(Resource):
    pass


class ClusterResourceQuota(Resource):
    pass


class ClusterSetQuota(Resource):
    pass
